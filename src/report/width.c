#include "width.h"

#include "memattach/base/scope.h"
#include "memattach/base/text.h"
#include "memattach/report/layout.h"

#include <locale.h>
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

int layout_width(const char *text)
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

char *layout_fit(const char *text, int width)
{
    char *copy = text_to_printable(text);
    int whole = copy ? layout_width(copy) : 0, room = width - (int)strlen(ELLIPSIS), head_width;
    if (whole <= width || !copy)
        return copy;
    if (room <= 0) {
        copy[width_prefix(copy, width, &head_width)] = '\0';
        return copy;
    }

    /* The end of a name says most. Of a path, the first folder names the gem. */
    size_t folder = strcspn(copy + 1, "/") + 2;
    bool keeps_folder = copy[folder - 1] == '/' && (int)folder <= room / 2;
    size_t head = width_prefix(copy, keeps_folder ? (int)folder : room / 3, &head_width);
    const char *tail = copy;
    for (size_t length; whole > room - head_width; tail += length)
        whole -= measure_character(tail, &length);
    char *fitted;
    if (asprintf(&fitted, "%.*s" ELLIPSIS "%s", (int)head, copy, tail) < 0)
        fitted = NULL;
    free(copy);
    return fitted;
}
