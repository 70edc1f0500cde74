#include "memattach/model/native.h"
#include "memattach/base/scope.h"
#include "memattach/base/text.h"

#include <string.h>

struct caller_name caller_name_of(const char *class_name)
{
    const char *separator = strchrnul(class_name, CALLER_SEPARATOR);
    return (struct caller_name){(int)(separator - class_name), separator + (*separator != '\0')};
}

char *caller_text(const char *library, const char *function)
{
    char *text = text_format("%s%c%s", library, CALLER_SEPARATOR, function);
    for (size_t i = 0; text && library[i]; i++)
        if (library[i] == CALLER_SEPARATOR)
            text[i] = '_';
    return text;
}

struct error *caller_class(struct profile *profile, const char *library, const char *function,
                           const char **class_name)
{
    AUTO_FREE char *text = caller_text(library, function);
    return text ? profile_text(profile, text, class_name) : error_no_memory();
}

struct error *profile_add_native(struct profile *profile)
{
    return profile->native ? NULL : profile_create(&profile->native);
}

struct error *profile_describe_native(struct profile *profile)
{
    struct profile *native = profile->native;
    if (!native)
        return NULL;
    native->pid = profile->pid;
    native->started_at = profile->started_at;
    native->attached_at = profile->attached_at;
    native->duration_seconds = profile->duration_seconds;
    native->ending = profile->ending;
    native->stack_rate = profile->stack_rate;
    TRY(intern_string(&native->strings, profile->command, &native->command));
    return intern_string(&native->strings, profile->directory, &native->directory);
}
