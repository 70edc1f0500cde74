#include "memattach/report/width.h"

#include "memattach/base/scope.h"
#include "memattach/base/text.h"

#include <locale.h>
#include <stdint.h>
#include <string.h>
#include <wchar.h>

#define ELLIPSIS "..."
#define WIDEST_CHARACTER 2

/* Names are UTF-8 whatever the user's locale is. */
static int measure_character(const char *text, size_t *length)
{
    static locale_t utf8;
    for (*length = 1; ((uint8_t)text[*length] & 0xc0) == 0x80;)
        ++*length;
    if ((uint8_t)*text < 0x80)
        return 1;
    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    locale_t usual = uselocale(utf8);
    wchar_t character;
    int width =
        mbrtowc(&character, text, *length, &(mbstate_t){0}) == *length ? wcwidth(character) : -1;
    uselocale(usual);
    return width < 0 ? WIDEST_CHARACTER : width;
}

int text_width(const char *text)
{
    int width = 0;
    for (size_t length; *text; text += length)
        width += measure_character(text, &length);
    return width;
}

size_t width_prefix(const char *text, int most, int *width)
{
    size_t size = 0, length;
    for (*width = 0; text[size]; size += length) {
        int next = measure_character(text + size, &length);
        if (*width + next > most)
            break;
        *width += next;
    }
    return size;
}

/* The longest end of the text that fits in `most` columns. */
static const char *suffix_of(const char *text, int most)
{
    int width = text_width(text);
    for (size_t length; width > most; text += length)
        width -= measure_character(text, &length);
    return text;
}

/* The last part of a path or class matters most, then the first, which names the gem. Whole parts
 * are kept where the last one fits. Returns the bytes of the head. */
static size_t choose_cut(const char *text, int space, const char **tail)
{
    const char *separator = strchr(text, '/') ? "/" : "::", *last = NULL;
    for (const char *at = suffix_of(text, space); (at = strstr(at, separator)); at++)
        last = at;
    int head_width;
    size_t head = width_prefix(text, last ? space - text_width(last) : space / 3, &head_width);
    const char *first = strstr(text + 1, separator);
    if (last && first && first + strlen(separator) <= text + head) {
        head = (size_t)(first - text) + strlen(separator);
        head_width = text_width(text) - text_width(text + head);
    }
    *tail = suffix_of(text, space - head_width);
    if (last)
        *tail = strstr(*tail, separator);
    return head;
}

char *text_fit(const char *text, int width)
{
    char *copy = text_to_printable(text);
    int space = width - (int)strlen(ELLIPSIS);
    if (!copy || text_width(copy) <= width)
        return copy;
    if (space <= 0) {
        copy[width_prefix(copy, width, &space)] = '\0';
        return copy;
    }
    const char *tail;
    size_t head = choose_cut(copy, space, &tail);
    char *fitted = text_format("%.*s" ELLIPSIS "%s", (int)head, copy, tail);
    free(copy);
    return fitted;
}
