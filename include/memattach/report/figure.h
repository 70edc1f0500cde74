/* Numbers as people read them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define WHOLE_SHARE 0.995 /* rounds to 100% */

/* Returned by value, so that `figure_count(n).text` can be an argument of printf. */
struct figure {
    char text[32];
};

enum unit {
    UNIT_COUNT,
    UNIT_BYTES,
    UNIT_COUNT_CHANGE, /* these two have a sign */
    UNIT_BYTES_CHANGE,
    UNIT_SHARE, /* from 0 to 1 */
    UNIT_SECONDS,
};

/* With "~" before an estimate, and "-" for NAN. */
struct figure figure_amount(enum unit unit, double amount, bool estimated);

struct figure figure_count(uint64_t count);   /* 1,234,567 */
struct figure figure_bytes(uint64_t bytes);   /* 40 B, 1.2 MiB */
struct figure figure_seconds(double seconds); /* 0.9 ms, 15.0 s, 10m 05s */
struct figure figure_share(double share);     /* 42%, <1% */
/* +1,200, -3.0 KiB or 0, given figure_count or figure_bytes. */
struct figure figure_change(uint64_t before, uint64_t after, struct figure (*format)(uint64_t));
/* For a count that may be too low: "12+", or "-" for zero, which then says nothing. */
struct figure figure_at_least(struct figure counted, bool is_zero);

static inline const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
