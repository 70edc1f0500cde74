#include "memattach/base/error.h"
#include "memattach/base/scope.h"
#include "memattach/base/text.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>

static struct error no_memory = {ERROR_FAILED, ENOMEM, "out of memory"};

/* The message is `before`, the formatted text, then `after`, in the error's own allocation. */
PRINTF_LIKE(4, 0)
static struct error *compose(struct error traits, const char *before, const char *after,
                             const char *format, va_list arguments)
{
    char *middle = text_vformat(format, arguments);
    if (!middle)
        return &no_memory;
    size_t size = strlen(before) + strlen(middle) + strlen(after) + 1;
    struct error *error = malloc(sizeof(*error) + size);
    if (error) {
        *error = traits;
        error->message = (char *)(error + 1);
        (void)snprintf((char *)(error + 1), size, "%s%s%s", before, middle, after);
    }
    free(middle);
    return error ? error : &no_memory;
}

#define COMPOSE(traits, before, after)                                                             \
    ({                                                                                             \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        struct error *composed = compose(traits, before, after, format, arguments);                \
        va_end(arguments);                                                                         \
        composed;                                                                                  \
    })

struct error *error_new(const char *format, ...)
{
    return COMPOSE((struct error){.kind = ERROR_FAILED}, "", "");
}

struct error *error_of(enum error_kind kind, const char *format, ...)
{
    return COMPOSE((struct error){.kind = kind}, "", "");
}

struct error *error_system(const char *format, ...)
{
    struct error traits = {.kind = errno == ESRCH ? ERROR_GONE : ERROR_FAILED,
                           .system_code = errno};
    char reason[128];
    (void)snprintf(reason, sizeof(reason), ": %s", strerror(traits.system_code));
    return COMPOSE(traits, "", reason);
}

struct error *error_no_memory(void)
{
    return &no_memory;
}

struct error *error_prefix(struct error *error, const char *format, ...)
{
    if (!error)
        return NULL;
    struct error *longer = COMPOSE(*error, "", error->message);
    error_destroy(error);
    return longer;
}

struct error *error_suffix(struct error *error, const char *format, ...)
{
    if (!error)
        return NULL;
    struct error *longer = COMPOSE(*error, error->message, "");
    error_destroy(error);
    return longer;
}

void error_keep_first(struct error **first, struct error *next)
{
    if (*first)
        error_destroy(next);
    else
        *first = next;
}

void error_destroy(struct error *error)
{
    if (error != &no_memory)
        free(error);
}

bool succeeded(struct error *error)
{
    bool is_success = !error;
    error_destroy(error);
    return is_success;
}

struct error *error_replace(struct error *error, struct error *better)
{
    error_destroy(error);
    return better;
}

struct error *error_unless(struct error *error, enum error_kind kind)
{
    return error && error->kind == kind ? error_replace(error, NULL) : error;
}

struct error *error_unless_code(struct error *error, int system_code)
{
    return error && error->system_code == system_code ? error_replace(error, NULL) : error;
}
