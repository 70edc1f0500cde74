/* Reads Strings and Arrays from a process that is running. Each is false for any other value. */
#pragma once

#include "memattach/protocol/ring.h"
#include "memattach/protocol/ruby_values.h"
#include "memattach/ruby/ruby.h"

bool ruby_find_string(const struct ruby *ruby, uint64_t string, struct ruby_contents *bytes);
bool ruby_find_array(const struct ruby *ruby, uint64_t array, struct ruby_contents *items);
/* `text` takes up to RING_TEXT_LIMIT bytes, with no terminator. */
bool ruby_read_string(const struct ruby *ruby, uint64_t string, char *text, uint16_t *size);
