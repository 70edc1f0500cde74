#include "scanner.h"

#define DEEPEST 32

static void fail(struct scanner *scanner, const char *problem)
{
    if (!scanner->problem)
        scanner->problem = problem;
}

char scan_peek(struct scanner *scanner)
{
    while (*scanner->at == ' ' || *scanner->at == '\t' || *scanner->at == '\r')
        scanner->at++;
    return *scanner->at;
}

static bool take(struct scanner *scanner, char wanted)
{
    bool found = !scanner->problem && scan_peek(scanner) == wanted;
    scanner->at += found;
    return found;
}

bool scan_next(struct scanner *scanner, const char brackets[2], bool *first)
{
    if (*first && !take(scanner, brackets[0]))
        fail(scanner, brackets[0] == '{' ? "an object is expected" : "an array is expected");
    if (take(scanner, brackets[1]))
        return false;
    if (!*first && !take(scanner, ','))
        fail(scanner, "a comma is expected");
    *first = false;
    return !scanner->problem;
}

static int hex_digit(char digit)
{
    /* A branch on the digits of an address would be mispredicted half the time. */
    static const uint8_t plus_one[256] = {
        ['0'] = 1, 2,  3,  4,  5,  6,          7,  8,  9,  10, ['A'] = 11,
        12,        13, 14, 15, 16, ['a'] = 11, 12, 13, 14, 15, 16};
    return plus_one[(uint8_t)digit] - 1;
}

static bool read_unit(const char *at, uint32_t *unit)
{
    if (at[0] != '\\' || at[1] != 'u')
        return false;
    *unit = 0;
    for (int i = 2; i < 6; i++) {
        if (hex_digit(at[i]) < 0)
            return false;
        *unit = *unit << 4 | (uint32_t)hex_digit(at[i]);
    }
    return true;
}

static char *put_utf8(char *out, uint32_t code)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = (char)(leads[more] | code >> 6 * more);
    while (more--)
        *out++ = (char)(0x80 | (code >> 6 * more & 0x3f));
    return out;
}

/* Older Rubies write paths unescaped, so an unknown escape stands for itself. */
static char *undo_escape(struct scanner *scanner, char *out)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    uint32_t code, low;
    if (read_unit(scanner->at, &code)) {
        scanner->at += strlen("\\u0000");
        if (code >> 10 == 0xd800 >> 10 && read_unit(scanner->at, &low) &&
            low >> 10 == 0xdc00 >> 10) {
            code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
            scanner->at += strlen("\\u0000");
        }
        return put_utf8(out, code);
    }
    const char *letter = memchr(letters, scanner->at[1], sizeof(letters) - 1);
    *out = *(letter ? &meanings[letter - letters] : scanner->at);
    scanner->at += letter ? 2 : 1;
    return out + 1;
}

static bool take_word(struct scanner *scanner, const char *word)
{
    bool found = !scanner->problem && scan_peek(scanner) == *word &&
                 !strncmp(scanner->at, word, strlen(word));
    scanner->at += found ? strlen(word) : 0;
    return found;
}

/* Most of a dump is short strings, and for those a call to strcspn() costs more than it saves. */
static char *skip_plain_text(char *at)
{
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the first byte must be the lowest");
    typedef char chunk __attribute__((vector_size(SCANNER_PADDING)));
    for (;; at += SCANNER_PADDING) {
        chunk bytes;
        uint64_t found[2];
        memcpy(&bytes, at, sizeof(bytes));
        bytes = (chunk)((bytes == '"') | (bytes == '\\') | (bytes == '\n'));
        memcpy(found, &bytes, sizeof(found));
        if (found[0] | found[1])
            return at + (found[0] ? __builtin_ctzll(found[0]) : 64 + __builtin_ctzll(found[1])) / 8;
    }
}

struct span scan_string(struct scanner *scanner)
{
    if (!take(scanner, '"')) {
        if (!take_word(scanner, "null"))
            fail(scanner, "a string is expected");
        return (struct span){scanner->at, 0};
    }
    char *start = scanner->at, *out = skip_plain_text(start);
    for (scanner->at = out; *scanner->at != '"' && *scanner->at != '\n';) {
        if (*scanner->at == '\\')
            out = undo_escape(scanner, out);
        else
            *out++ = *scanner->at++;
    }
    if (!take(scanner, '"'))
        fail(scanner, "a quote is expected");
    return (struct span){start, (size_t)(out - start)};
}

struct span scan_key(struct scanner *scanner)
{
    struct span key = scan_string(scanner);
    if (!take(scanner, ':'))
        fail(scanner, "a colon is expected");
    return key;
}

static bool is_digit(char character)
{
    return character >= '0' && character <= '9';
}

uint64_t scan_count(struct scanner *scanner)
{
    bool negative = take(scanner, '-');
    if (scanner->problem || !is_digit(scan_peek(scanner))) {
        fail(scanner, "a number is expected");
        return 0;
    }
    uint64_t count = 0;
    for (; is_digit(*scanner->at); scanner->at++)
        count = count >= UINT64_MAX / 10 ? UINT64_MAX : count * 10 + (uint64_t)(*scanner->at - '0');
    return negative ? 0 : count;
}

bool scan_flag(struct scanner *scanner)
{
    if (take_word(scanner, "true"))
        return true;
    if (!take_word(scanner, "false") && !take_word(scanner, "null"))
        fail(scanner, "a value is expected");
    return false;
}

uint64_t span_to_address(struct span text)
{
    if (text.size < 3 || text.size > strlen("0x") + 16 || memcmp(text.start, "0x", 2) != 0)
        return 0;
    uint64_t address = 0;
    for (size_t i = 2; i < text.size; i++) {
        int digit = hex_digit(text.start[i]);
        if (digit < 0)
            return 0;
        address = address << 4 | (uint64_t)digit;
    }
    return address;
}

uint64_t scan_address(struct scanner *scanner)
{
    return span_to_address(scan_string(scanner));
}

static void skip_value(struct scanner *scanner, int depth)
{
    char lead = scan_peek(scanner);
    if (depth > DEEPEST) {
        fail(scanner, "it is nested too deeply");
    } else if (lead == '"') {
        scan_string(scanner);
    } else if (lead == '{' || lead == '[') {
        for (bool first = true; scan_next(scanner, lead == '{' ? "{}" : "[]", &first);) {
            if (lead == '{')
                scan_key(scanner);
            skip_value(scanner, depth + 1);
        }
    } else if (lead == '-' || is_digit(lead)) {
        while (is_digit(*scanner->at) || (*scanner->at && strchr("+-.eE", *scanner->at)))
            scanner->at++;
    } else {
        scan_flag(scanner);
    }
}

void scan_skip(struct scanner *scanner)
{
    skip_value(scanner, 0);
}
