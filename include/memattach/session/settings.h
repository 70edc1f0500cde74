#pragma once

#include <stdbool.h>
#include <stdint.h>

struct settings {
    bool native;          /* follow malloc too */
    uint32_t sample_rate; /* follow 1 object in this many */
    uint32_t stack_rate;  /* 0 is no stacks */
    bool subprocesses, allow_seccomp, force_slow_path;
    bool gc;             /* major GCs may be forced */
    bool strings;        /* secrets in the command line and in paths are not masked */
    struct trace *trace; /* for `memattach trace`, where its results go; otherwise null */
    /* For what the user should hear at once. The text may quote the target. */
    void (*notify)(const char *format, ...) __attribute__((format(printf, 1, 2)));
};
