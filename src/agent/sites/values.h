/* Reads Ruby's values, with no call. */
#pragma once

#include "sites.h"

#include "memattach/protocol/ruby_values.h"

static inline unsigned type_of(uint64_t value)
{
    return value && ruby_is_object(&config.layout, value) ? WORD(value) & TYPE_MASK : 0;
}

static inline bool is_old(uint64_t value)
{
    uint64_t promoted = config.layout.promoted_flags;
    return type_of(value) && (WORD(value) & promoted) == promoted;
}

static inline struct text text_of(uint64_t string)
{
    if (type_of(string) != TYPE_STRING)
        return (struct text){0};
    struct ruby_contents bytes = ruby_string_contents(&config.layout, string, &WORD(string));
    uint64_t length = bytes.length < RING_TEXT_LIMIT ? bytes.length : RING_TEXT_LIMIT;
    return (struct text){&AT(char, bytes.address), bytes.address ? length : 0};
}

static inline bool starts_with(struct text text, const char *start)
{
    for (uint64_t i = 0; start[i]; i++)
        if (i == text.length || text.bytes[i] != start[i])
            return false;
    return true;
}
