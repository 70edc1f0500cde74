/* The kind of a query, which is all that is kept of its text. */
#include "agent.h"

#define KIND_BITS UINT64_C(15)
#define SLOTS_TRIED 8
#define LONGEST_PREAMBLE 0x10000
#define KEYWORD_BYTES 9

struct cursor {
    const char *at;
    uint64_t left;
};

/* The byte `ahead` of the cursor; 0 past the end, whether a NUL or the length sets that. */
static char peek(struct cursor cursor, uint64_t ahead)
{
    for (uint64_t i = 0; i < ahead; i++)
        if (i >= cursor.left || !cursor.at[i])
            return 0;
    return (char)(ahead < cursor.left ? cursor.at[ahead] : 0);
}

static struct cursor skip(struct cursor cursor, uint64_t count)
{
    for (; count && peek(cursor, 0); count--)
        cursor = (struct cursor){cursor.at + 1, cursor.left - 1};
    return cursor;
}

static struct cursor skip_preamble(struct cursor cursor)
{
    for (char first; (first = peek(cursor, 0));) {
        char second = peek(cursor, 1);
        if (first == '/' && second == '*') {
            cursor = skip(cursor, 2);
            while (peek(cursor, 0) && (peek(cursor, 0) != '*' || peek(cursor, 1) != '/'))
                cursor = skip(cursor, 1);
            cursor = skip(cursor, 2);
        } else if (first == '#' || (first == '-' && second == '-')) {
            while (peek(cursor, 0) && peek(cursor, 0) != '\n')
                cursor = skip(cursor, 1);
        } else if ((unsigned char)first <= ' ' || first == '(' || first == ';') {
            cursor = skip(cursor, 1);
        } else {
            break;
        }
    }
    return cursor;
}

static bool starts_with_word(struct cursor cursor, const char *word)
{
    for (; *word; word++, cursor = skip(cursor, 1))
        if ((peek(cursor, 0) | ' ') != *word)
            return false;
    char next = peek(cursor, 0);
    return (unsigned)((next | ' ') - 'a') > 'z' - 'a' && next != '_';
}

enum query_kind query_kind(uint64_t text, uint64_t length)
{
    static const struct {
        char word[KEYWORD_BYTES];
        uint8_t kind;
    } keywords[] = {
        {"select", QUERY_SELECT}, {"insert", QUERY_INSERT},     {"update", QUERY_UPDATE},
        {"delete", QUERY_DELETE}, {"with", QUERY_WITH},         {"begin", QUERY_BEGIN},
        {"commit", QUERY_COMMIT}, {"rollback", QUERY_ROLLBACK},
    };
    if (!text)
        return QUERY_OTHER;
    struct cursor cursor = skip_preamble(
        (struct cursor){&AT(char, text), length < LONGEST_PREAMBLE ? length : LONGEST_PREAMBLE});
    for (size_t i = 0; i < sizeof(keywords) / sizeof(keywords[0]); i++)
        if (starts_with_word(cursor, keywords[i].word))
            return keywords[i].kind;
    return starts_with_word(cursor, "start") &&
                   starts_with_word(skip_preamble(skip(cursor, 5)), "transaction")
               ? QUERY_BEGIN
               : QUERY_OTHER;
}

static uint64_t statement_hash(uint64_t handle, uint64_t name)
{
    uint64_t hash = handle * HASH_FACTOR;
    for (const char *at = &AT(char, name); name && *at; at++)
        hash = (hash ^ hash >> 32 ^ (uint8_t)*at) * HASH_FACTOR;
    return (hash | (KIND_BITS + 1)) & ~KIND_BITS;
}

/* The statement's entry, or else an empty one, or else one to replace. */
static uint64_t *statement_entry(uint64_t hash)
{
    uint64_t *entry = NULL;
    for (uint64_t tried = 0; tried < SLOTS_TRIED; tried++) {
        entry = &trace_state.statements[((hash >> 40) + tried) % KNOWN_STATEMENTS];
        if (!*entry || (*entry & ~KIND_BITS) == hash)
            break;
    }
    return entry;
}

void remember_statement(uint64_t handle, uint64_t name, enum query_kind kind)
{
    uint64_t hash = statement_hash(handle, name);
    __atomic_store_n(statement_entry(hash), hash | kind, __ATOMIC_RELAXED);
}

enum query_kind statement_kind(uint64_t handle, uint64_t name)
{
    uint64_t hash = statement_hash(handle, name);
    uint64_t entry = __atomic_load_n(statement_entry(hash), __ATOMIC_RELAXED);
    return (entry & ~KIND_BITS) == hash ? (enum query_kind)(entry & KIND_BITS) : QUERY_PREPARED;
}
