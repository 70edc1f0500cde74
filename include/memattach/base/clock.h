#pragma once

/* Monotonic seconds. */
double clock_now(void);
/* Seconds since 1970. */
double clock_wall(void);
double clock_since_boot(void); /* includes time in suspend, as /proc does */
/* The CPU time of the calling thread. */
double clock_thread_cpu(void);
/* May return early, on a signal. */
void clock_sleep(double seconds);
