/* Reads values from a process that is running. */
#pragma once

#include "memattach/arch/getter.h"
#include "memattach/protocol/ring.h"
#include "memattach/protocol/ruby_values.h"
#include "memattach/ruby/ruby.h"

static inline struct getter_call ruby_getter(const struct ruby *ruby, uint64_t function)
{
    return (struct getter_call){.memory = ruby->image.memory,
                                .code_start = ruby->image.range.start,
                                .code_end = ruby->image.range.end,
                                .function = function};
}

/* Each is false for any other kind of value. */
bool ruby_find_string(const struct ruby *ruby, uint64_t string, struct ruby_contents *bytes);
bool ruby_find_array(const struct ruby *ruby, uint64_t array, struct ruby_contents *items);
/* `text` takes up to RING_TEXT_LIMIT bytes, with no terminator. */
bool ruby_read_string(const struct ruby *ruby, uint64_t string, char *text, uint16_t *size);
