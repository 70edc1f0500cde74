/* For steps that fail because the process changed while we looked. */
#pragma once

#include "memattach/base/clock.h"
#include "memattach/base/error.h"

#define TRY_LIMIT 6

/* Whether try number `tries` is to be followed by another. If so, this frees the error, and waits
 * the longer the more tries there have been. */
static inline bool awaits_retry(struct error *error, int tries)
{
    if (!error || error->kind != ERROR_AGAIN || tries == TRY_LIMIT)
        return false;
    error_destroy(error);
    clock_sleep(0.005 * (1 << tries));
    return true;
}
