#include "memattach/base/text.h"
#include "memattach/base/scope.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

char *text_vformat(const char *format, va_list arguments)
{
    char *text;
    return vasprintf(&text, format, arguments) < 0 ? NULL : text;
}

char *text_format(const char *format, ...)
{
    return TEXT_OF_ARGUMENTS(format);
}

/* The length of the character at `bytes`, or 0 if it is not valid UTF-8. */
static size_t decode(const uint8_t *bytes, size_t size, uint32_t *code)
{
    static const uint32_t least[] = {0, 1, 0x80, 0x800, 0x10000};
    uint8_t lead = bytes[0];
    size_t length = lead < 0x80 ? 1 : lead < 0xc0 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    if (!length || length > size || lead > 0xf4)
        return 0;
    *code = length == 1 ? lead : lead & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3fU);
    }
    bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < least[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

static bool is_terminal_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

static char *escape(const char *bytes, size_t size, bool controls)
{
    char *copy = malloc(size * strlen("\\xNN") + 1), *end = copy;
    if (!copy)
        return NULL;
    for (size_t at = 0; at < size;) {
        uint32_t code = 0;
        size_t length = decode((const uint8_t *)bytes + at, size - at, &code);
        if (length && !(controls && is_terminal_control(code))) {
            end = mempcpy(end, bytes + at, length);
            at += length;
        } else {
            end += sprintf(end, "\\x%02X", (uint8_t)bytes[at++]);
        }
    }
    *end = '\0';
    return copy;
}

char *text_to_utf8(const char *bytes, size_t size)
{
    return escape(bytes, size, false);
}

char *text_to_printable(const char *text)
{
    return escape(text, strlen(text), true);
}
