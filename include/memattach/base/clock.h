#pragma once

/* Monotonic seconds. */
double clock_now(void);
/* Seconds since 1970. */
double clock_wall(void);
/* May return early, on a signal. */
void clock_sleep(double seconds);
