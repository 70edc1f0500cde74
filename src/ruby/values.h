/* Reads Strings and Arrays from a process that is running. */
#pragma once

#include "memattach/protocol/ring.h"
#include "memattach/ruby/ruby.h"

struct ruby_array {
    uint64_t items, length;
};

/* `text` takes up to RING_TEXT_LIMIT bytes, with no terminator. */
bool ruby_read_string(const struct ruby *ruby, uint64_t string, char *text, uint16_t *size);
bool ruby_read_array(const struct ruby *ruby, uint64_t object, struct ruby_array *array);
