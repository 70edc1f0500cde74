#include "memattach/analysis/trend.h"
#include "memattach/base/scope.h"

/* Multiples of the least growth that are needed for shapes which chance could also make. */
#define IRREGULAR_FACTOR 8
#define FEW_READINGS_FACTOR 32
#define TWO_STEPS_FACTOR 64
#define ONE_STEP_FACTOR 1024
#define RISE_SHARE 0.2 /* of the mean rate; less is flat */

struct shape {
    const struct trend_clock *clock;
    const double *sizes;
    size_t last;
    double gain;              /* after the warm-up */
    double fall;              /* the deepest, from any earlier peak */
    size_t rises, late_rises; /* intervals */
    size_t tail, gap;         /* intervals without a rise: at the end, and the most before one */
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
    double most = 0;
    for (size_t i = 0; i < COUNT_OF(scales); i++) {
        double usual = rate(shape->sizes, scales[i], base, base_end);
        if (usual > 0)
            most = MAX(most, rate(shape->sizes, scales[i], from, to) / usual);
    }
    return most;
}

static struct shape shape_of(const struct trend_clock *clock, const double *sizes)
{
    size_t start = trend_start(clock), last = clock->count - 1;
    struct shape shape = {.clock = clock, .sizes = sizes, .last = last};
    shape.gain = sizes[last] - sizes[start];
    double peak = sizes[0];
    for (size_t i = 1; i <= last; i++) {
        shape.fall = MAX(shape.fall, peak - sizes[i]);
        peak = MAX(peak, sizes[i]);
        if (pace(&shape, i - 1, i, start, last) < RISE_SHARE) {
            shape.tail++;
            continue;
        }
        shape.rises++;
        shape.late_rises += i > start;
        shape.gap = MAX(shape.gap, shape.tail);
        shape.tail = 0;
    }
    return shape;
}

static double extreme(const double *sizes, size_t from, size_t to, double sign)
{
    double most = sign * sizes[from];
    for (size_t i = from; i <= to; i++)
        most = MAX(most, sign * sizes[i]);
    return sign * most;
}

/* A size that rises and falls is bounded, unless even its lows keep climbing. */
static enum trend trend_of_swings(const struct shape *shape, double least)
{
    size_t third = shape->last / 3, late = shape->last - third;
    double low = extreme(shape->sizes, late, shape->last, -1);
    double middle_low = extreme(shape->sizes, third + 1, late, -1);
    double climb = low - extreme(shape->sizes, 0, third, 1);
    bool climbs = climb > MAX(shape->fall / 2, least * IRREGULAR_FACTOR) &&
                  low - middle_low > shape->fall / 4;
    return climbs ? TREND_UNSETTLED : TREND_BOUNDED;
}

static enum trend trend_of_steps(const struct shape *shape, double least)
{
    bool may_recur = shape->rises == 2 && shape->gap && shape->tail <= shape->gap &&
                     shape->gain >= least * TWO_STEPS_FACTOR;
    bool just_jumped = shape->tail * 2 < shape->last && shape->gain >= least * ONE_STEP_FACTOR;
    return may_recur || just_jumped ? TREND_UNSETTLED : TREND_BOUNDED;
}

/* The pace of the second third over that of the first, and of the last over that of the second. */
static bool pace_by_thirds(const struct shape *shape, double *first, double *second)
{
    size_t middle = (shape->last + 1) / 3, late = shape->last - middle;
    if (middle >= late || shape->sizes[late] <= shape->sizes[middle])
        return false;
    *first = pace(shape, middle, late, 0, middle);
    *second = pace(shape, late, shape->last, middle, late);
    return *first > 0;
}

bool trend_is_slowing(const struct trend_clock *clock, const double *sizes)
{
    struct shape shape = shape_of(clock, sizes);
    double first, second;
    return clock->count >= TREND_ENOUGH_READINGS && !shape.gap && shape.fall == 0 &&
           pace_by_thirds(&shape, &first, &second) && first <= 0.7 && second <= 0.85;
}

/* A memo over a finite set of keys fills ever more slowly, by about the same factor each time. */
static enum trend trend_of_slope(const struct shape *shape)
{
    double first, second;
    if (!pace_by_thirds(shape, &first, &second) || first > 0.8 || second > 0.7 ||
        first * second > 0.4)
        return TREND_GROWING;
    return first * second < 0.2 && second < 0.6 && second < first * 2.5 ? TREND_BOUNDED
                                                                        : TREND_UNSETTLED;
}

static enum trend trend_as_read(const struct trend_clock *clock, const double *sizes, double least)
{
    if (clock->count < TREND_LEAST_READINGS ||
        sizes[clock->count - 1] - sizes[trend_start(clock)] < least)
        return TREND_BOUNDED;
    struct shape shape = shape_of(clock, sizes);
    if (shape.fall * 4 > shape.gain)
        return trend_of_swings(&shape, least);

    bool regular = shape.fall == 0 && shape.rises * 4 >= shape.last * 3;
    double factor = clock->count < TREND_ENOUGH_READINGS ? FEW_READINGS_FACTOR
                    : regular                            ? 1
                                                         : IRREGULAR_FACTOR;
    if (shape.gain < least * factor)
        return regular && shape.gain >= least * IRREGULAR_FACTOR / 2 ? TREND_UNSETTLED
                                                                     : TREND_BOUNDED;
    if (shape.rises < MIN(3, shape.last))
        return trend_of_steps(&shape, least);
    /* Growth has stopped once the size has been flat for longer than it ever was between two rises.
     */
    if (shape.tail > shape.gap + 1)
        return TREND_BOUNDED;
    enum trend slope = shape.gap ? TREND_GROWING : trend_of_slope(&shape);
    if (shape.tail > shape.gap)
        return MIN(slope, TREND_UNSETTLED);
    if (shape.fall > 0 && shape.late_rises * 4 < (shape.last - trend_start(clock)) * 3)
        return shape.gain * 20 > sizes[shape.last] ? TREND_UNSETTLED : TREND_BOUNDED;
    return slope;
}

/* Writes the sizes without their largest step to `rest`. Returns whether that step was most of the
 * gain. */
static bool remove_jump(const struct trend_clock *clock, const double *sizes, double *rest)
{
    size_t start = trend_start(clock), last = clock->count - 1, jump = start + 1;
    for (size_t i = jump; i <= last; i++)
        jump = sizes[i] - sizes[i - 1] > sizes[jump] - sizes[jump - 1] ? i : jump;
    double gain = sizes[last] - sizes[start], step = sizes[jump] - sizes[jump - 1];
    double usual = (gain - step) / (double)(last - start - 1);
    for (size_t i = 0; i <= last; i++)
        rest[i] = sizes[i] - (i >= jump ? step - usual : 0);
    return step * 2 > gain;
}

enum trend trend_of(const struct trend_clock *clock, const double *sizes, double least)
{
    double rest[TREND_MOST_READINGS];
    enum trend trend = trend_as_read(clock, sizes, least);
    /* Next to the one jump of a table that doubles, steady growth would look flat. */
    if (clock->count >= TREND_ENOUGH_READINGS && remove_jump(clock, sizes, rest) &&
        shape_of(clock, rest).rises == clock->count - 1 &&
        trend_as_read(clock, rest, least * IRREGULAR_FACTOR) == TREND_GROWING)
        return TREND_GROWING;
    return trend;
}
