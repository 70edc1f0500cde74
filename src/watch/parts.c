/* Divides RSS into its parts now and then. That costs in proportion to RSS, and meanwhile only the
 * samples tell of other processes. */
#include "memattach/base/clock.h"
#include "memattach/rss/measure.h"
#include "state.h"

#include <malloc.h>

#define FIRST_SECONDS 15.0
#define LEAST_SECONDS 60.0
#define LONGEST_MEASURE 2.0
#define TIME_DIVISOR 1000 /* each process takes one part in this many of the time */
#define REST_FACTOR 10    /* between any two measurements */

void parts_measure(struct watch *watch, struct watched *watched, bool wanted)
{
    double start = clock_now(), cpu_start = clock_thread_cpu();
    if (watched->parts_due_at == 0)
        watched->parts_due_at = start + FIRST_SECONDS;
    if (watch->is_ending || watched->stat.dying ||
        (!wanted && start < MAX(watch->parts_due_at, watched->parts_due_at)))
        return;
    struct memory_parts parts;
    bool is_measured = rss_measure(&watched->process, LONGEST_MEASURE, &parts);
    malloc_trim(0);
    double now = clock_now();
    watch->parts_due_at = now + (now - start) * REST_FACTOR;
    watched->parts_due_at =
        now + MAX((clock_thread_cpu() - cpu_start) * TIME_DIVISOR, LEAST_SECONDS);
    if (!is_measured)
        return;
    watched->earlier_parts = watched->status.memory;
    watched->status.memory = parts;
    watched->parts_at = start;
}
