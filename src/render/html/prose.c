#include "prose.h"

#include <string.h>

#define HANGING_INDENT "  "

struct error *capture_begin(struct capture *capture)
{
    capture->file = open_memstream(&capture->text, &capture->size);
    return capture->file ? NULL : error_no_memory();
}

struct error *capture_end(struct capture *capture, struct error *written)
{
    TRY(written);
    return fflush(capture->file) || ferror(capture->file) ? error_no_memory() : NULL;
}

void capture_deinit(struct capture *capture)
{
    scope_fclose(&capture->file);
    free(capture->text);
}

/* Copies one paragraph to `out`, and gives the start of the next. */
static const char *unwrap(const char *text, char *out)
{
    for (;;) {
        size_t length = strcspn(text, "\n");
        /* A line of one word that fills the page was broken within that word. */
        bool is_broken =
            length >= PAGE_WIDTH - strlen(HANGING_INDENT) && !memchr(text, ' ', length);
        out = mempcpy(out, text, length);
        text += length + (text[length] == '\n');
        if (strncmp(text, HANGING_INDENT, strlen(HANGING_INDENT)) != 0)
            break;
        text += strlen(HANGING_INDENT);
        if (!is_broken)
            *out++ = ' ';
    }
    *out = '\0';
    return text;
}

json_t *prose_opening(const char *text)
{
    AUTO_FREE char *paragraph = malloc(strlen(text) + 1);
    json_t *paragraphs = paragraph ? json_array() : NULL;
    while (paragraphs && *text && *text != '\n') {
        text = unwrap(text, paragraph);
        paragraphs = json_appended(paragraphs, html_text("%s", paragraph));
    }
    return paragraphs;
}

json_t *prose_closing(const char *text)
{
    for (const char *blank; (blank = strstr(text, "\n\n"));)
        text = blank + 2;
    return prose_opening(text);
}
