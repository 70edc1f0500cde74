/* Jansson's parser, made to stop when memory runs out. By itself it drops a character and goes on,
 * which ends in a complaint about the syntax, or in a crash. */
#pragma once

#include "memattach/base/error.h"

#include <jansson.h>

/* The only error is a lack of memory. After bad syntax, `value` is null and `failure` says why. */
MUST_CHECK struct error *json_parse_text(const char *text, size_t size, size_t flags,
                                         json_t **value, json_error_t *failure);
MUST_CHECK struct error *json_parse_stream(json_load_callback_t read, void *context, json_t **value,
                                           json_error_t *failure);
