#include "memattach/analysis/evidence.h"
#include "memattach/base/scope.h"

#include <string.h>

void series_deinit(struct series *series)
{
    for (size_t i = 0; i < COUNT_OF(series->readings); i++)
        census_deinit(&series->readings[i].census);
    series->count = 0;
    block_log_deinit(&series->blocks);
}

void evidence_deinit(struct evidence *evidence)
{
    VEC_EACH (series, &evidence->series)
        series_deinit(series);
    vec_deinit(&evidence->series);
    paths_deinit(&evidence->paths);
}

void series_keep_reading(struct series *series)
{
    struct reading *readings = series->readings;
    if (++series->count <= TREND_MOST_READINGS)
        return;
    size_t spare = 1;
    for (size_t i = 2; i + 1 < series->count; i++)
        if (readings[i + 1].time - readings[i - 1].time <
            readings[spare + 1].time - readings[spare - 1].time)
            spare = i;
    census_deinit(&readings[spare].census);
    memmove(&readings[spare], &readings[spare + 1], (--series->count - spare) * sizeof(*readings));
    readings[series->count] = (struct reading){0};
}
