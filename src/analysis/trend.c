/* Growth is a rise of the floor that goes on, is more than the noise, and does not slow down. The
 * floor at a reading is the least size from then on, so whatever comes and goes is not in it. */
#include "memattach/analysis/trend.h"
#include "memattach/base/scope.h"

#include <math.h>

#define RISE_SHARE 0.2 /* of the mean pace; less is flat */
#define LEAST_RISES 3
#define NOISE_FACTOR 2         /* a gain counts from so many times the deepest fall */
#define SURE_NOISE_FACTOR 4    /* and is growth from so many */
#define LARGE_STEP_FACTOR 1024 /* of the least growth: one such step may be the first of many */

struct shape {
    const struct trend_clock *clock;
    size_t last;
    /* The floor, with its largest step cut down to the next largest. That step may be a warm-up or
     * a table that doubles, and would make the others look flat. */
    double curve[TREND_MOST_READINGS];
    size_t largest_step; /* the reading that ends it */
    double largest_gain;
    double noise;     /* the deepest fall */
    size_t rises;     /* intervals */
    size_t tail, gap; /* intervals without a rise: at the end, and the most before one */
};

static double rate(const double *sizes, const double *scale, size_t from, size_t to)
{
    return scale[to] > scale[from] ? (sizes[to] - sizes[from]) / (scale[to] - scale[from]) : 0;
}

/* One stretch's rate over another's. A leak grows with time or with load, so a stretch counts as
 * slower only if it is slower by both measures. */
static double pace(const struct shape *shape, size_t from, size_t to, size_t base, size_t base_end)
{
    const double *scales[] = {shape->clock->seconds, shape->clock->work};
    double most = -1;
    for (size_t i = 0; i < COUNT_OF(scales); i++) {
        double usual = rate(shape->curve, scales[i], base, base_end);
        if (usual > 0)
            most = MAX(most, rate(shape->curve, scales[i], from, to) / usual);
    }
    return most < 0 ? INFINITY : most;
}

static void draw_curve(struct shape *shape, const double *sizes)
{
    double gains[TREND_MOST_READINGS] = {0}, floor = sizes[shape->last], next_largest = 0;
    for (size_t i = shape->last; i; i--) {
        gains[i] = MAX(floor - sizes[i - 1], 0);
        floor -= gains[i];
        shape->noise = MAX(shape->noise, sizes[i - 1] - floor);
        next_largest = MAX(next_largest, MIN(gains[i], shape->largest_gain));
        if (gains[i] > shape->largest_gain) {
            shape->largest_gain = gains[i];
            shape->largest_step = i;
        }
    }
    for (size_t i = 1; i <= shape->last; i++)
        shape->curve[i] = shape->curve[i - 1] + MIN(gains[i], next_largest);
}

static struct shape shape_of(const struct trend_clock *clock, const double *sizes)
{
    struct shape shape = {.clock = clock, .last = clock->count - 1};
    draw_curve(&shape, sizes);
    for (size_t i = 1; i <= shape.last; i++) {
        if (shape.curve[i] <= shape.curve[i - 1] ||
            pace(&shape, i - 1, i, trend_start(clock), shape.last) < RISE_SHARE) {
            shape.tail++;
            continue;
        }
        shape.rises++;
        shape.gap = MAX(shape.gap, shape.tail);
        shape.tail = 0;
    }
    return shape;
}

/* Chance makes a ragged or short rise more easily than a long and even one. So the gain that is
 * needed doubles for each interval without a rise, and for each two that the run lacks. */
static double needed_gain(const struct shape *shape, double least)
{
    double lacking = (double)(TREND_MOST_READINGS - shape->clock->count);
    return least * exp2((double)(shape->last - shape->rises) + lacking / 2);
}

/* A memo over a finite set of keys gains less in each third of the run than in the one before. */
static enum trend trend_of_pace(const struct shape *shape)
{
    size_t middle = (shape->last + 1) / 3, late = shape->last - middle;
    if (middle >= late || shape->gap)
        return TREND_GROWING;
    double first = pace(shape, middle, late, 0, middle);
    double second = pace(shape, late, shape->last, middle, late);
    if (first > 0.8 || second > 0.85 || first * second > 0.6)
        return TREND_GROWING;
    return first * second < 0.2 && second < 0.6 ? TREND_BOUNDED : TREND_UNSETTLED;
}

bool trend_is_slowing(const struct trend_clock *clock, const double *sizes)
{
    struct shape shape = shape_of(clock, sizes);
    return trend_of_pace(&shape) != TREND_GROWING;
}

double trend_gain(const struct trend_clock *clock, const double *sizes)
{
    double floor = sizes[clock->count - 1];
    for (size_t i = trend_start(clock); i < clock->count; i++)
        floor = MIN(floor, sizes[i]);
    return sizes[clock->count - 1] - floor;
}

double trend_per_minute(const struct trend_clock *clock, const double *sizes)
{
    return rate(sizes, clock->seconds, trend_start(clock), clock->count - 1) * 60;
}

enum trend trend_of(const struct trend_clock *clock, const double *sizes, double least)
{
    if (clock->count < TREND_LEAST_READINGS || trend_gain(clock, sizes) < least)
        return TREND_BOUNDED;
    struct shape shape = shape_of(clock, sizes);
    double gain = shape.curve[shape.last] - shape.curve[trend_start(clock)];
    bool has_just_jumped = shape.largest_step * 2 > shape.last &&
                           shape.largest_gain >= least * LARGE_STEP_FACTOR &&
                           shape.largest_gain > shape.noise * NOISE_FACTOR;
    enum trend otherwise = has_just_jumped ? TREND_UNSETTLED : TREND_BOUNDED;
    bool has_stopped = shape.tail > shape.gap + 1;
    if (has_stopped || gain < needed_gain(&shape, least) ||
        shape.curve[shape.last] < shape.noise * NOISE_FACTOR)
        return otherwise;
    bool is_sure = shape.rises >= MIN(LEAST_RISES, shape.last) && shape.tail <= shape.gap &&
                   shape.curve[shape.last] >= shape.noise * SURE_NOISE_FACTOR;
    return MAX(otherwise, MIN(trend_of_pace(&shape), is_sure ? TREND_GROWING : TREND_UNSETTLED));
}
