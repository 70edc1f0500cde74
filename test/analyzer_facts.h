/* Read by clang-tidy only, before each file. Its analyzer would suppose that a new error may be
 * null, and so follow TRY past a failure. It believes _Nonnull only on a function that a system
 * header declares first, hence the second names. */
#pragma once
#pragma clang system_header

#include "memattach/base/error.h"

#define error_new nonnull_error_new
#define error_of nonnull_error_of
#define error_system nonnull_error_system
#define error_no_memory nonnull_error_no_memory

MUST_CHECK struct error *_Nonnull error_new(const char *, ...) PRINTF_LIKE(1, 2);
MUST_CHECK struct error *_Nonnull error_of(enum error_kind, const char *, ...) PRINTF_LIKE(2, 3);
MUST_CHECK struct error *_Nonnull error_system(const char *, ...) PRINTF_LIKE(1, 2);
MUST_CHECK struct error *_Nonnull error_no_memory(void);
