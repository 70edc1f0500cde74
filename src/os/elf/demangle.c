#include "memattach/os/elf/demangle.h"
#include "memattach/base/scope.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <string.h>

struct sink {
    struct demangled *buffer;
    size_t used;
    jmp_buf full;
};

/* A short name can stand for gigabytes, and a jump is the only way to stop the demangler. */
static void add_text(const char *text, size_t size, void *context)
{
    struct sink *sink = context;
    size_t taken = MIN(size, DEMANGLED_LIMIT - 1 - sink->used);
    *(char *)mempcpy(sink->buffer->text + sink->used, text, taken) = '\0';
    sink->used += taken;
    if (taken < size)
        longjmp(sink->full, 1);
}

const char *demangle(const char *name, struct demangled *buffer)
{
    struct sink sink = {.buffer = buffer};
    if (strncmp(name, "_Z", 2) != 0 && strncmp(name, "_R", 2) != 0)
        return name;
    if (setjmp(sink.full))
        return buffer->text;
    /* Rust's older names are valid C++ ones too. */
    if (rust_demangle_callback(name, 0, add_text, &sink))
        return buffer->text;
    sink.used = 0;
    return cplus_demangle_v3_callback(name, 0, add_text, &sink) ? buffer->text : name;
}
