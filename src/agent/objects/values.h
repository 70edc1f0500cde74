/* Reads Ruby's values, with no call. */
#pragma once

#include "agent.h"

static inline unsigned type_of(uint64_t value)
{
    bool on_heap = !(value & IMMEDIATE_MASK) && value > config.layout.undefined;
    return on_heap ? WORD(value) & TYPE_MASK : 0;
}

static inline struct text text_of(uint64_t string)
{
    if (type_of(string) != TYPE_STRING)
        return (struct text){0};
    uint64_t flags = WORD(string);
    bool embedded = !(flags & STRING_NOT_EMBEDDED);
    uint64_t length = embedded && config.layout.length_in_flags
                          ? flags >> STRING_EMBEDDED_LENGTH_SHIFT & STRING_EMBEDDED_LENGTH_MASK
                          : WORD(string + STRING_LENGTH);
    uint64_t bytes =
        embedded ? string + config.layout.embedded_bytes : WORD(string + STRING_POINTER);
    return (struct text){&AT(char, bytes), !bytes                     ? 0
                                           : length < RING_TEXT_LIMIT ? length
                                                                      : RING_TEXT_LIMIT};
}

static inline bool starts_with(struct text text, const char *start)
{
    for (uint64_t i = 0; start[i]; i++)
        if (i == text.length || text.bytes[i] != start[i])
            return false;
    return true;
}
