#include "memattach/session/overhead.h"
#include "memattach/base/clock.h"
#include "memattach/base/scope.h"

#include <stdio.h>

/* In nanoseconds, on a machine of speed 1. */
#define GAUGE_STEP_COST 100.0
#define BIRTH_COST 3.5
/* More when the program has done this much between two births, and the CPU has forgotten us. */
#define COLD_BIRTH_COST 32.0
#define COLD_AFTER 1000.0
#define PARALLEL_BIRTH_COST 9.0
#define FORCED_SLOW_PATH_COST 16.0
#define SKIPPED_OBJECT_COST 2.0
#define SAMPLED_OBJECT_COST 300.0
#define FREE_COST 2.0
#define FRAME_COST 12.0
#define DEFINITION_COST 300.0
#define NATIVE_CALL_COST 16.0

#define GAUGE_STEPS 128
#define LEAST_CPU_SECONDS 0.01

/* Formatting is much like an interpreter's work: calls, branches and small stores. */
static double time_gauge_steps(void)
{
    char text[32];
    double start = clock_thread_cpu();
    for (unsigned step = 0; step < GAUGE_STEPS; step++)
        (void)snprintf(text, sizeof(text), "%u %s %x", step * 7919, "gauge", step);
    return clock_thread_cpu() - start;
}

void speed_gauge_add_reading(struct speed_gauge *gauge)
{
    time_gauge_steps(); /* warms the caches */
    double seconds = time_gauge_steps();
    if (seconds > 0) {
        gauge->sum += GAUGE_STEPS * GAUGE_STEP_COST / (seconds * 1e9);
        gauge->count++;
    }
}

double overhead_estimate(const struct overhead_run *run)
{
    if (run->cpu_seconds < LEAST_CPU_SECONDS || !run->gauge.count)
        return -1;
    double used = run->cpu_seconds * 1e9 * run->gauge.sum / (double)run->gauge.count;
    double births = (double)run->births, objects = births * run->sample_rate;
    double cost = (double)run->frees * FREE_COST + (double)run->frames * FRAME_COST +
                  (double)run->definitions * DEFINITION_COST +
                  (double)run->native_calls * NATIVE_CALL_COST;
    cost += run->sample_rate == 1 ? births * BIRTH_COST
                                  : objects * SKIPPED_OBJECT_COST + births * SAMPLED_OBJECT_COST;
    cost += run->parallel ? births * PARALLEL_BIRTH_COST : 0;
    cost += run->forced_share * objects * FORCED_SLOW_PATH_COST;
    cost += COLD_BIRTH_COST * MIN(births, used / COLD_AFTER);
    return cost < used ? cost / (used - cost) : -1;
}
