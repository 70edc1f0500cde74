/* cmocka, with the headers that must precede it and checks on errors. */
#pragma once

#include "memattach/base/error.h"
#include "memattach/base/scope.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

static inline void must(struct error *error)
{
    if (error)
        fail_msg("%s", error->message);
}

/* Consumes the error. */
static inline void assert_error(struct error *error, const char *words)
{
    if (!error || !strstr(error->message, words))
        fail_msg("expected \"%s\" in: %s", words, error ? error->message : "(no error)");
    error_destroy(error);
}
