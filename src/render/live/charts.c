/* Figures over time. A chart fills from the left, a second a column, and then holds the whole time.
 */
#include "state.h"

#include <math.h>

#define GAP 2
#define MOST_CHARTS 4
#define WIDEST_CHART 128
#define NARROWEST_CHART 24
#define TREND_HEIGHT (6.0 / 7) /* of a line, so that those of two rows do not touch */

enum chart_kind {
    CHART_RSS,
    CHART_RATE,
    CHART_GCS,
    CHART_LIVE,
    CHART_MALLOC,
};

struct chart {
    enum chart_kind kind;
    int x, width, count;
    double values[WIDEST_CHART], least, most;
    bool has_major_gc[WIDEST_CHART];
};

static double value_of(enum chart_kind kind, const struct sample *from, const struct sample *to)
{
    double seconds = MAX(to->seconds - from->seconds, 1e-3);
    switch (kind) {
    case CHART_RSS:
        return to->rss_bytes;
    case CHART_RATE:
        return (to->allocated - from->allocated) / seconds;
    case CHART_GCS:
        return (to->minor_gcs + to->major_gcs - from->minor_gcs - from->major_gcs) / seconds;
    case CHART_MALLOC:
        return to->live_bytes;
    default:
        return to->live;
    }
}

static void plot(struct chart *chart, const struct track *track)
{
    double start = track->samples.items->seconds, span = track_latest(track)->seconds - start;
    chart->count = (int)MIN(MAX(round(span), 1), MIN(chart->width, WIDEST_CHART));
    struct sample from = *track->samples.items;
    chart->least = chart->kind == CHART_RSS ? from.rss_bytes : 0;
    chart->most = chart->least;
    for (int i = 0; i < chart->count; i++) {
        struct sample to = track_at(track, start + span * (i + 1) / chart->count);
        chart->values[i] = value_of(chart->kind, &from, &to);
        chart->has_major_gc[i] = round(to.major_gcs) > round(from.major_gcs);
        chart->least = MIN(chart->least, chart->values[i]);
        chart->most = MAX(chart->most, chart->values[i]);
        from = to;
    }
    chart->most = MAX(chart->most, chart->kind == CHART_RSS ? chart->least + LEAST_RSS_RANGE : 1);
}

static void draw_title(const struct chart *chart, const struct track *track, struct canvas *canvas,
                       int y, bool estimated)
{
    static const char *const names[] = {"RSS", "Objects/s", "GCs", "Live", "Malloc live"};
    const struct sample *first = track->samples.items, *now = track_latest(track);
    const char *name = chart->kind == CHART_RATE && track->is_native ? "Blocks/s"
                       : chart->kind == CHART_RSS && track->is_pss   ? "PSS"
                                                                     : names[chart->kind];
    int x = canvas_put(canvas, y, chart->x, chart->width, INK_STRONG, "%s ", name);
    int space = chart->x + chart->width - x;
    if (chart->kind == CHART_RSS)
        canvas_put(
            canvas, y, x, space + 1, INK_PLAIN, "%s (%s)",
            figure_amount(UNIT_BYTES, now->rss_bytes, false).text,
            figure_change((uint64_t)first->rss_bytes, (uint64_t)now->rss_bytes, figure_bytes).text);
    else if (chart->kind == CHART_MALLOC)
        canvas_put(canvas, y, x, space, INK_PLAIN, "%s",
                   figure_amount(UNIT_BYTES, now->live_bytes, estimated).text);
    else if (chart->kind == CHART_GCS)
        canvas_put(canvas, y, x, space, INK_PLAIN, "%s minor, %s major",
                   figure_amount(UNIT_COUNT, now->minor_gcs, false).text,
                   figure_amount(UNIT_COUNT, now->major_gcs, false).text);
    else
        canvas_put(canvas, y, x, space, INK_PLAIN, "%s",
                   figure_amount(UNIT_COUNT, chart->kind == CHART_RATE ? track->rate : now->live,
                                 estimated)
                       .text);
}

static void draw_bars(const struct chart *chart, struct canvas *canvas, int y, int height)
{
    static const enum ink inks[] = {INK_MEMORY, INK_RATE, INK_GC, INK_MEMORY, INK_MEMORY};
    for (int i = 0; i < chart->count; i++) {
        canvas_bar(canvas, y, chart->x + i, height, inks[chart->kind],
                   (chart->values[i] - chart->least) / (chart->most - chart->least));
        if (chart->kind == CHART_GCS && chart->has_major_gc[i])
            canvas_put(canvas, y + height - 1, chart->x + i, 1, INK_MAJOR_GC, "M");
    }
    enum unit unit =
        chart->kind == CHART_RSS || chart->kind == CHART_MALLOC ? UNIT_BYTES : UNIT_COUNT;
    canvas_put(canvas, y + height, chart->x, chart->width, INK_FAINT, "%s to %s%s",
               figure_amount(unit, chart->least, false).text,
               figure_amount(unit, chart->most, false).text,
               chart->kind == CHART_RATE || chart->kind == CHART_GCS ? " a second" : "");
}

void draw_charts(const struct track *track, struct canvas *canvas, int y, int height,
                 bool estimated)
{
    static const enum chart_kind kinds[][MOST_CHARTS] = {
        {CHART_RSS, CHART_RATE, CHART_GCS, CHART_LIVE},
        {CHART_RSS, CHART_MALLOC, CHART_RATE, CHART_GCS}};
    int count = MAX(1, MIN(MOST_CHARTS, (canvas->width + GAP) / (NARROWEST_CHART + GAP)));
    int pitch = (canvas->width + GAP) / count;
    for (int i = 0; i < count; i++) {
        struct chart chart = {
            .kind = kinds[track->is_native][i], .x = i * pitch, .width = pitch - GAP};
        draw_title(&chart, track, canvas, y, estimated);
        if (!height)
            continue;
        plot(&chart, track);
        draw_bars(&chart, canvas, y + 1, height);
    }
}

void draw_trend(struct canvas *canvas, int y, int x, enum ink ink, const double *values,
                size_t count, double least, double least_range)
{
    size_t columns = MIN(count, TREND_WIDTH);
    double lows[TREND_WIDTH], most = least + MAX(least_range, 1);
    for (size_t column = 0, i = 0; column < columns; column++) {
        for (lows[column] = values[i]; i < count * (column + 1) / columns; i++)
            lows[column] = MIN(lows[column], values[i]);
        most = MAX(most, lows[column]);
    }
    for (size_t column = 0; column < columns; column++)
        canvas_bar(canvas, y, x + (int)column, 1, ink,
                   TREND_HEIGHT * (lows[column] - least) / (most - least));
}
