/* Takes passwords, tokens and e-mail addresses out of text from a target. A secret is known by its
 * place or by its looks, and doubt is settled by masking. Masked text stays the same when it is
 * masked again. */
#pragma once

#include <stddef.h>

#define MASK "***"

/* `arguments` are separated by NULs, and `text` gets them with spaces between, cut to its `size`.
 * Without a NUL they are a process title or a saved command, and any space may separate two. */
void mask_command(const char *arguments, size_t length, char *text, size_t size);

/* Masks segments of a URL's path in place, and gives the new length, which is never greater. */
size_t mask_path(char *path, size_t length);
