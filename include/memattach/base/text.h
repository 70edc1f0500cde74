/* Text that comes from a target or a file is untrusted, and these keep it text. */
#pragma once

#include <stddef.h>

/* A malloc'ed copy that is valid UTF-8: NUL and each invalid byte become \xNN. Null without
 * memory. */
char *text_to_utf8(const char *bytes, size_t size);

/* Like text_to_utf8(), and also escapes what a terminal would obey: control characters, line
 * breaks and bidirectional overrides. */
char *text_to_printable(const char *text);
