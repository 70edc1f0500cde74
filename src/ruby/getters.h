#pragma once

#include "memattach/arch/getter.h"
#include "memattach/ruby/ruby.h"

static inline struct getter_call ruby_getter(const struct ruby *ruby, uint64_t function)
{
    return (struct getter_call){.memory = ruby->image.memory,
                                .code_start = ruby->image.range.start,
                                .code_end = ruby->image.range.end,
                                .function = function};
}
