/* Errors are returned objects: null is success, and whoever receives one owns it. */
#pragma once

#include <stdbool.h>

#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))

enum error_kind {
    ERROR_FAILED,
    ERROR_USAGE, /* the command line is wrong */
    ERROR_GONE,  /* the process has exited, or runs another program now */
    ERROR_AGAIN, /* a transient failure that changed nothing: a retry may work */
};

struct error {
    enum error_kind kind;
    int system_code;     /* errno, or 0 */
    const char *message; /* cause, then remedy; may quote the target, so escape it on output */
};

MUST_CHECK struct error *error_new(const char *format, ...) PRINTF_LIKE(1, 2);
MUST_CHECK struct error *error_of(enum error_kind kind, const char *format, ...) PRINTF_LIKE(2, 3);
/* Appends ": " and the description of errno. */
MUST_CHECK struct error *error_system(const char *format, ...) PRINTF_LIKE(1, 2);
MUST_CHECK struct error *error_no_memory(void);

/* Each consumes `error`, and passes null through. */
MUST_CHECK struct error *error_prefix(struct error *error, const char *format, ...)
    PRINTF_LIKE(2, 3);
MUST_CHECK struct error *error_suffix(struct error *error, const char *format, ...)
    PRINTF_LIKE(2, 3);

/* For work that continues after a failure: keeps the earliest error in `first`. */
void error_keep_first(struct error **first, struct error *next);
void error_destroy(struct error *error);

/* For a failure whose reason does not matter: frees the error, and is true if there was none. */
bool succeeded(struct error *error);
/* Each frees an error of this kind, or with this errno, and passes any other through. */
MUST_CHECK struct error *error_unless(struct error *error, enum error_kind kind);
MUST_CHECK struct error *error_unless_code(struct error *error, int system_code);
/* Frees `error`, and returns the one that explains the failure better. */
MUST_CHECK struct error *error_replace(struct error *error, struct error *better);

#define TRY(call)                                                                                  \
    do {                                                                                           \
        struct error *try_error = (call);                                                          \
        if (try_error)                                                                             \
            return try_error;                                                                      \
    } while (0)
