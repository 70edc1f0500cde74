#pragma once

#include "memattach/base/scope.h"

/* A token bucket. A zeroed one is full. */
struct allowance {
    double spent, at;
};

static inline bool allowance_has(struct allowance *allowance, double now, double most,
                                 double per_second)
{
    allowance->spent = MAX(allowance->spent - (now - allowance->at) * per_second, 0);
    allowance->at = now;
    return allowance->spent < most;
}
