#include "memattach/base/error.h"
#include "memattach/base/scope.h"
#include "memattach/base/text.h"

#include <errno.h>
#include <string.h>

static struct error no_memory = {ERROR_FAILED, ENOMEM, "out of memory"};

/* Joins the three parts of the message in the error's own allocation, and frees `middle`. */
static struct error *compose(struct error traits, const char *before, char *middle,
                             const char *after)
{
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

struct error *error_new(const char *format, ...)
{
    return compose((struct error){.kind = ERROR_FAILED}, "", TEXT_OF_ARGUMENTS(format), "");
}

struct error *error_of(enum error_kind kind, const char *format, ...)
{
    return compose((struct error){.kind = kind}, "", TEXT_OF_ARGUMENTS(format), "");
}

struct error *error_system(const char *format, ...)
{
    struct error traits = {.kind = errno == ESRCH ? ERROR_GONE : ERROR_FAILED,
                           .system_code = errno};
    char reason[128];
    (void)snprintf(reason, sizeof(reason), ": %s", strerror(traits.system_code));
    return compose(traits, "", TEXT_OF_ARGUMENTS(format), reason);
}

struct error *error_no_memory(void)
{
    return &no_memory;
}

struct error *error_prefix(struct error *error, const char *format, ...)
{
    if (!error)
        return NULL;
    return error_replace(error, compose(*error, "", TEXT_OF_ARGUMENTS(format), error->message));
}

struct error *error_suffix(struct error *error, const char *format, ...)
{
    if (!error)
        return NULL;
    return error_replace(error, compose(*error, error->message, TEXT_OF_ARGUMENTS(format), ""));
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
