#include "page.h"
#include "memattach/base/text.h"

#include <string.h>

char *page_fit(struct page *page, const char *text, int width)
{
    char *fitted = text ? text_fit(text, MAX(width, 0)) : NULL;
    if (!fitted)
        error_keep_first(&page->error, error_no_memory());
    return fitted;
}

size_t page_put(struct page *page, enum style style, int indent, const char *text, size_t size)
{
    static const char *const escapes[] = {
        [STYLE_HEADING] = "\033[1m", [STYLE_FAINT] = "\033[2m", [STYLE_WARNING] = "\033[1;33m"};
    size_t fitting = width_prefix(text, page->width - indent, &(int){0});
    bool styled = page->colour && escapes[style];
    size = MIN(size, fitting);
    if (!page->error)
        (void)fprintf(page->file, "%*s%s%.*s%s\n", indent, "", styled ? escapes[style] : "",
                      (int)size, text, styled ? "\033[0m" : "");
    return size;
}

void page_line(struct page *page, enum style style, int indent, const char *format, ...)
{
    AUTO_FREE char *text = TEXT_OF_ARGUMENTS(format);
    AUTO_FREE char *fitted = page_fit(page, text, page->width - indent);
    if (fitted)
        page_put(page, style, indent, fitted, strlen(fitted));
}

void page_paragraph(struct page *page, enum style style, int indent, const char *text)
{
    for (int margin = indent; *text; text += strspn(text, " "), margin = indent + INDENT) {
        size_t size = width_prefix(text, page->width - margin, &(int){0});
        const char *space = text[size] ? memrchr(text, ' ', size + 1) : NULL;
        if (!size)
            break;
        text += page_put(page, style, margin, text,
                         space && space > text ? (size_t)(space - text) : size);
    }
}
