/* For attaching to a Ruby as early as possible. */
#pragma once

#include "memattach/ruby/ruby.h"

/* Whether the stopped process has yet to set up its VM. False for a Ruby that is not supported at
 * all, so that the attempt to attach says why. `thread_pointer` is the main thread's. */
bool ruby_is_starting(struct ruby *ruby, uint64_t thread_pointer);
