/* What the fuzz targets share. */
#pragma once

#include "memattach/base/error.h"
#include "memattach/base/scope.h"

#include <stdbool.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0 : ((void)fprintf(stderr, "does not hold: %s\n", #condition), abort()))

static inline void must(struct error *error)
{
    if (error) {
        (void)fprintf(stderr, "%s\n", error->message);
        abort();
    }
}

/* For a call that may refuse its input. */
static inline bool accepted(struct error *error)
{
    bool succeeded = !error;
    error_destroy(error);
    return succeeded;
}
