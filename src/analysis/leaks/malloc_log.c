#include "memattach/analysis/malloc_log.h"
#include "memattach/model/counts.h"

#include <string.h>

void block_log_deinit(struct block_log *log)
{
    for (size_t i = 0; i < log->count; i++)
        vec_deinit(&log->readings[i].totals);
    intern_deinit(&log->sites);
    *log = (struct block_log){0};
}

static double span_around(const struct block_reading *reading)
{
    return reading[1].time - reading[-1].time;
}

static void drop_closest(struct block_log *log)
{
    struct block_reading *spare = log->readings + 1, *last = log->readings + --log->count;
    for (struct block_reading *at = spare + 1; at < last; at++)
        spare = span_around(at) < span_around(spare) ? at : spare;
    vec_deinit(&spare->totals);
    memmove(spare, spare + 1, (size_t)(last - spare) * sizeof(*spare));
}

struct error *block_log_add(struct block_log *log, struct intern_table *texts,
                            struct block_reading reading, const struct profile *native)
{
    struct block_reading *kept = &log->readings[log->count++];
    *kept = reading;
    kept->allocated = native->totals.allocated;
    if (log->count > TREND_MOST_READINGS) {
        drop_closest(log);
        kept--;
    }
    VEC_EACH (site, &native->sites) {
        struct block_site key = {.line = site->line};
        uint32_t id = 0;
        if (!counts_in_use(&site->counts))
            continue;
        TRY(intern_string(texts, site->file, &key.file));
        TRY(intern_string(texts, site->class_name, &key.class_name));
        TRY(intern(&log->sites, &key, sizeof(key), &id));
        while (kept->totals.count <= id)
            TRY(VEC_PUSH(&kept->totals, (struct block_total){0}));
        kept->totals.items[id] =
            (struct block_total){counts_in_use(&site->counts), counts_in_use_bytes(&site->counts)};
    }
    return NULL;
}
