#include "document.h"

#include "memattach/base/text.h"

#include <math.h>
#include <string.h>

#define LONGEST_NAME 400
#define LARGEST_WHOLE 9e15

/* The styles and scripts, as page/bundle.cmake has joined them. */
extern const char html_shell[];

void document_deinit(struct document *document)
{
    json_decref(document->blocks);
    error_destroy(document->error);
}

void document_add(struct document *document, json_t *block)
{
    if (!document->blocks)
        document->blocks = json_array();
    if (json_array_append_new(document->blocks, block))
        error_keep_first(&document->error, error_no_memory());
}

void document_heading(struct document *document, const char *title)
{
    document_add(document, json_pack("{ssss}", "type", "heading", "text", title));
}

/* Frees `text`. */
static json_t *printable_string(char *text)
{
    AUTO_FREE char *printable = text ? text_to_printable(text) : NULL;
    free(text);
    return json_string(printable);
}

void document_note(struct document *document, const char *format, ...)
{
    json_t *text = printable_string(TEXT_OF_ARGUMENTS(format));
    document_add(document, json_pack("{ssso}", "type", "note", "text", text));
}

json_t *html_text(const char *format, ...)
{
    return printable_string(TEXT_OF_ARGUMENTS(format));
}

json_t *html_name(const char *name)
{
    AUTO_FREE char *fitted = layout_fit(name, LONGEST_NAME);
    return json_string(fitted);
}

json_t *html_owned_name(char *name)
{
    json_t *json = name ? html_name(name) : NULL;
    free(name);
    return json;
}

json_t *html_number(double number)
{
    if (!isfinite(number))
        return json_null();
    return number == floor(number) && fabs(number) < LARGEST_WHOLE
               ? json_integer((json_int_t)number)
               : json_real(number);
}

json_t *html_tile(const char *label, bool estimated, struct figure value, json_t *detail)
{
    return json_pack("{sssoso}", "label", label, "value",
                     html_text("%s%s", estimated ? "~" : "", value.text), "detail", detail);
}

json_t *html_verdict(const char *tone, json_t *headline, json_t *paragraphs)
{
    return json_pack("{sssssoso}", "type", "verdict", "tone", tone, "headline", headline,
                     "paragraphs", paragraphs);
}

static void put_escaped(FILE *file, const char *text)
{
    for (; *text; text++)
        if (strchr("<>&", *text))
            (void)fprintf(file, "&#%d;", *text);
        else
            (void)fputc(*text, file);
}

/* Only "</script" and "<!--" mean anything inside a script element, and JSON has a "<" only in its
 * strings. */
static int put_json(const char *bytes, size_t size, void *file)
{
    for (const char *less; (less = memchr(bytes, '<', size)); bytes = less + 1) {
        (void)fwrite(bytes, 1, (size_t)(less - bytes), file);
        (void)fputs("\\u003c", file);
        size -= (size_t)(less - bytes) + 1;
    }
    (void)fwrite(bytes, 1, size, file);
    return 0;
}

struct error *document_write(struct document *document, FILE *file, const char *title,
                             const char *text)
{
    json_auto_t *report = json_pack("{sosssO}", "title", html_name(title), "version",
                                    MEMATTACH_VERSION, "blocks", document->blocks);
    struct error *error = document->error;
    document->error = NULL;
    TRY(error || report ? error : error_no_memory());
    (void)fputs(html_shell, file);
    (void)fputs("<details id=\"text\" open><summary>The same as text</summary><pre>", file);
    put_escaped(file, text);
    (void)fputs("</pre></details>\n<script type=\"application/json\" id=\"report\">", file);
    if (json_dump_callback(report, put_json, file,
                           JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12)))
        return error_no_memory();
    (void)fputs("</script>\n</body>\n</html>\n", file);
    return NULL;
}
