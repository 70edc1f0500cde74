#include "memattach/report/figure.h"
#include "memattach/base/scope.h"
#include "memattach/base/text.h"

#include <inttypes.h>
#include <math.h>

PRINTF_LIKE(1, 2) static struct figure figure_of(const char *format, ...)
{
    struct figure figure;
    PRINT_ARGUMENTS(figure.text, format);
    return figure;
}

struct figure figure_count(uint64_t count)
{
    /* Longer figures would crowd the names out of a table. */
    if (count >= UINT64_C(1000000000000))
        return figure_of("%.3e", (double)count);
    char digits[24];
    int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);
    struct figure figure = {0};
    for (int from = 0, to = 0; from < length; from++) {
        if (from && (length - from) % 3 == 0)
            figure.text[to++] = ',';
        figure.text[to++] = digits[from];
    }
    return figure;
}

struct figure figure_bytes(uint64_t bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    if (bytes < 1000)
        return figure_of("%" PRIu64 " B", bytes);
    size_t unit = 0;
    double amount = (double)bytes / 1024;
    for (; amount >= 999.95 && unit + 1 < COUNT_OF(units); unit++)
        amount /= 1024;
    return figure_of("%.1f %s", amount, units[unit]);
}

struct figure figure_seconds(double seconds)
{
    if (seconds <= 0)
        return figure_of("0 s");
    if (seconds < 0.1)
        return figure_of(seconds < 0.001 ? "%.2f ms" : "%.1f ms", seconds * 1000);
    if (seconds < 120)
        return figure_of(seconds < 1 ? "%.2f s" : "%.1f s", seconds);
    uint64_t whole = (uint64_t)MIN(seconds + 0.5, 1e15);
    if (whole < 3600)
        return figure_of("%" PRIu64 "m %02" PRIu64 "s", whole / 60, whole % 60);
    return figure_of("%" PRIu64 "h %02" PRIu64 "m", whole / 3600, whole / 60 % 60);
}

struct figure figure_share(double share)
{
    if (share > 0 && share < 0.01)
        return figure_of("<1%%");
    return figure_of("%.0f%%", share < 1 ? MIN(share * 100, 99) : share * 100);
}

struct figure figure_change(uint64_t before, uint64_t after, struct figure (*format)(uint64_t))
{
    if (before == after)
        return figure_of("0");
    return figure_of("%c%s", after > before ? '+' : '-',
                     format(MAX(before, after) - MIN(before, after)).text);
}

struct figure figure_at_least(struct figure counted, bool is_zero)
{
    return is_zero ? figure_of("-") : figure_of("%s+", counted.text);
}

struct figure figure_amount(enum unit unit, double amount, bool estimated)
{
    if (isnan(amount))
        return figure_of("-");
    if (unit == UNIT_SHARE || unit == UNIT_SECONDS)
        return (unit == UNIT_SHARE ? figure_share : figure_seconds)(amount);
    struct figure (*format)(uint64_t) =
        unit == UNIT_BYTES || unit == UNIT_BYTES_CHANGE ? figure_bytes : figure_count;
    uint64_t size = (uint64_t)fmin(round(fabs(amount)), 0x1p63);
    struct figure figure = unit <= UNIT_BYTES ? format(amount < 0 ? 0 : size)
                           : amount < 0       ? figure_change(size, 0, format)
                                              : figure_change(0, size, format);
    /* An estimate of nothing is exact, but an estimate of no change is not. */
    return estimated && (size || unit > UNIT_BYTES) ? figure_of("~%s", figure.text) : figure;
}
