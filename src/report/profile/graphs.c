/* The flame graphs and charts of a profile. */
#include "memattach/model/source.h"
#include "parts.h"

#include <math.h>

#define MOST_POINTS 600

enum {
    ALLOCATED,
    ALLOCATED_BYTES,
    LIVE,
    SURVIVED,
    LIVE_BYTES,
    PEAK_BYTES
};

static const struct flame_measure measures[] = {
    [ALLOCATED] = {"Allocated", false, "Allocated"},
    [ALLOCATED_BYTES] = {"Allocated bytes", true, "Bytes"},
    [LIVE] = {"Live", false, "Live"},
    [SURVIVED] = {"Survived", false, "Survived"},
    [LIVE_BYTES] = {"Live bytes", true, "Live bytes"},
    [PEAK_BYTES] = {"Bytes at the peak", true, "At the peak"},
    {0},
};

static const size_t measure_of_order[] = {
    [ROWS_MOST_ALLOCATED] = ALLOCATED, [ROWS_MOST_LIVE] = LIVE,
    [ROWS_MOST_BYTES] = LIVE_BYTES,    [ROWS_MOST_ALLOCATED_BYTES] = ALLOCATED_BYTES,
    [ROWS_MOST_SURVIVORS] = SURVIVED,  [ROWS_MOST_AT_PEAK] = PEAK_BYTES};

static enum box_kind kind_of(const struct profile *profile, const char *file)
{
    static const enum box_kind kinds[] = {[SOURCE_APPLICATION] = BOX_APPLICATION,
                                          [SOURCE_GEM] = BOX_GEM,
                                          [SOURCE_RUBY] = BOX_RUBY,
                                          [SOURCE_OTHER] = BOX_OTHER};
    return kinds[source_of(file, profile->directory).origin];
}

/* Each path of the selection is the part of the same number. */
static struct error *add_path(struct flame *flame, const struct profile *profile,
                              const struct selected_path *path, const uint32_t *title_of)
{
    size_t count;
    const uint32_t *frames = profile_stack_frames(profile, path->stack, &count);
    uint32_t box = 0;
    if (count > FLAME_MOST_DEPTH || (path->stack && path->stack->cut))
        TRY(flame_enter(flame, BOX_OTHER, CUT_FRAME, &box));
    for (size_t left = MIN(count, FLAME_MOST_DEPTH); left--;)
        TRY(flame_descend(flame, title_of[frames[left]], &box));
    if (!count) {
        AUTO_FREE char *site = title_of_site(profile, path->site);
        if (profile->stack_rate)
            TRY(flame_enter(flame, BOX_OTHER, "(no stack was taken)", &box));
        TRY(flame_enter(flame, kind_of(profile, path->site->file), site, &box));
    }
    TRY(flame_enter(flame, BOX_OBJECT, path->site->class_name, &box));

    struct flame_part part = {.box = box};
    for (enum rows_order order = 0; order < COUNT_OF(measure_of_order); order++)
        part.amounts[measure_of_order[order]] = (double)counts_weight(&path->counts, order);
    flame->estimated |= path->estimated;
    flame->bytes_estimated |= counts_are_sampled(&path->counts, ROWS_MOST_BYTES);
    return VEC_PUSH(&flame->parts, part);
}

static const char *flame_name(bool is_native)
{
    return is_native ? "malloc-flame" : "flame";
}

struct error *add_stacks_flame(struct block *parent, const struct profile_view *view,
                               bool is_native)
{
    const struct selection *selection = selection_of(view, is_native);
    const struct profile *profile = selection->profile;
    AUTO(flame_deinit)
    struct flame flame = {measures,
                          {[BOX_APPLICATION] = "application",
                           [BOX_GEM] = "gems",
                           [BOX_RUBY] = "Ruby's library",
                           [BOX_C_METHOD] = "C methods",
                           [BOX_OBJECT] = is_native ? "caller of malloc" : "class of the object",
                           [BOX_OTHER] = "other"},
                          .first_measure =
                              is_native ? LIVE_BYTES : measure_of_order[view->options->sort],
                          .name = flame_name(is_native)};
    AUTO_FREE uint32_t *title_of = NULL;
    TRY(ALLOCATE(title_of, profile->frames.count));
    for (size_t i = 0; i < profile->frames.count; i++) {
        const struct profile_frame *frame = &profile->frames.items[i];
        AUTO_FREE char *text = title_of_frame(profile, frame);
        TRY(flame_title(&flame, frame->is_c ? BOX_C_METHOD : kind_of(profile, frame->file), text,
                        &title_of[i]));
    }
    VEC_EACH (path, &selection->paths)
        TRY(add_path(&flame, profile, path, title_of));
    return add_flame(parent, is_native ? "Malloc: flame graph" : "Flame graph", &flame);
}

void link_rows_to_flame(struct block *table, const struct profile_view *view, bool is_native,
                        const struct rows *rows)
{
    if (!(table->media & IN_HTML) || !table->table.row_count)
        return;
    for (size_t path = 0; path < selection_of(view, is_native)->paths.count; path++) {
        size_t row = rows->position_of_key[rows->key_of_path[path]];
        if (row < table->table.row_count)
            table_link(table, flame_name(is_native), row, path);
    }
}

enum series_kind {
    SERIES_RSS,
    SERIES_PSS,
    SERIES_LIVE,
    SERIES_RATE,
    SERIES_MINOR_GCS,
    SERIES_MAJOR_GCS
};

/* NAN leaves the point out. */
static double amount_at(enum series_kind kind, const struct profile_moment *now,
                        const struct profile_moment *before)
{
    double seconds = now->seconds - before->seconds;
    switch (kind) {
    case SERIES_RSS:
        return now->rss_bytes ? (double)now->rss_bytes : NAN;
    case SERIES_PSS:
        return now->pss_bytes ? (double)now->pss_bytes : NAN;
    case SERIES_LIVE:
        return (double)now->live;
    case SERIES_RATE:
        return seconds > 0 ? round(((double)now->allocated - (double)before->allocated) / seconds)
                           : NAN;
    default:
        return (double)(kind == SERIES_MINOR_GCS ? now->minor_gcs : now->major_gcs);
    }
}

static void plot(struct block *line, const struct profile *profile, double offset,
                 enum series_kind kind)
{
    size_t last = profile->timeline.count - 1, steps = MIN(last, MOST_POINTS);
    const struct profile_moment *before = profile->timeline.items;
    for (size_t step = 0; profile->timeline.count && step <= steps; step++) {
        const struct profile_moment *now = &profile->timeline.items[step ? last * step / steps : 0];
        struct point point = {round((now->seconds + offset) * 1e3) / 1e3,
                              amount_at(kind, now, before)};
        if (isfinite(point.amount))
            block_fail(line, VEC_PUSH(&line->points, point));
        before = now;
    }
}

/* Each process has its own line while they can be told apart, since often only one grows. */
static void add_chart(struct block *charts, const char *title, const struct profile *profile,
                      enum series_kind kind)
{
    struct block *chart = add_block(charts, BLOCK_CHART, "%s", title);
    chart->amount.unit = kind == SERIES_RSS ? UNIT_BYTES : UNIT_COUNT;
    chart->amount.estimated = kind != SERIES_RSS && profile->sample_rate > 1;
    if (!profile->processes.count || profile->processes.count > CHART_MOST_LINES) {
        plot(add_block(chart, BLOCK_LINE, "%s", profile->processes.count ? "sum" : ""), profile, 0,
             kind);
        return;
    }
    VEC_EACH (each, &profile->processes) {
        const struct profile *process = *each;
        /* Profiles of different times are joined without the gaps between them. */
        double latest = MAX(profile->duration_seconds - process->duration_seconds, 0);
        double offset = MIN(MAX(process->started_at - profile->started_at, 0), latest);
        plot(add_block(chart, BLOCK_LINE, "PID %d", process->pid), process, offset, kind);
    }
}

void add_timeline_charts(struct block *parent, const struct profile *profile)
{
    add_block(parent, BLOCK_HEADING, "Time line");
    struct block *charts = add_container(parent, BLOCK_CHARTS);
    if (profile_shows_pss(profile)) {
        struct block *pss = add_block(charts, BLOCK_CHART, "PSS of all processes");
        pss->amount.unit = UNIT_BYTES;
        plot(add_block(pss, BLOCK_LINE, "%s", ""), profile, 0, SERIES_PSS);
    }
    if (!profile_shows_pss(profile) || profile->processes.count <= CHART_MOST_LINES)
        add_chart(charts, "RSS", profile, SERIES_RSS);
    add_chart(charts, "Live objects", profile, SERIES_LIVE);
    add_chart(charts, "Objects allocated a second", profile, SERIES_RATE);
    struct block *gcs = add_block(charts, BLOCK_CHART, "GCs so far");
    plot(add_block(gcs, BLOCK_LINE, "minor"), profile, 0, SERIES_MINOR_GCS);
    plot(add_block(gcs, BLOCK_LINE, "major"), profile, 0, SERIES_MAJOR_GCS);
}
