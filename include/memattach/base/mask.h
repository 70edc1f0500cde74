/* Masks passwords, tokens and e-mail addresses in text from a target. A secret is recognised by its
 * position or its form, and anything doubtful is masked. Masking twice changes nothing more. */
#pragma once

#include <stddef.h>

#define MASK "***"

/* `arguments` are separated by NULs, and `text` gets them with spaces between, cut to its `size`.
 * Without a NUL they are a process title or a saved command, and any space may separate two. */
void mask_command(const char *arguments, size_t length, char *text, size_t size);

/* Masks segments of a URL's path in place, and returns the new length, which is never greater. */
size_t mask_path(char *path, size_t length);
