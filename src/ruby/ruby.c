#include "memattach/ruby/ruby.h"
#include "memattach/base/scope.h"
#include "memattach/port/machine.h"

#include <string.h>

#define CANDIDATE_LIMIT 2000

static bool starts_with(const char *text, const char *start)
{
    return !strncmp(text, start, strlen(start));
}

static bool has_ruby_name(const struct mapping *mapping)
{
    const char *name = mapping_file_name(mapping);
    return starts_with(name, "libruby") || starts_with(name, "ruby") ||
           starts_with(name, "miniruby");
}

bool ruby_is_likely(const struct maps *maps)
{
    VEC_EACH (mapping, &maps->list)
        if (mapping->executable &&
            (has_ruby_name(mapping) || starts_with(mapping_file_name(mapping), "encdb.so")))
            return true;
    return false;
}

static bool read_version(struct ruby *ruby)
{
    uint64_t address = image_symbol(&ruby->image, "ruby_version");
    for (size_t length = 0; length < sizeof(ruby->version); length++) {
        const uint8_t *byte = image_bytes(&ruby->image, address + length, 1);
        if (!byte || !strchr("0123456789.", *byte))
            break;
        ruby->version[length] = (char)*byte;
        if (!*byte)
            return length >= strlen("1.8");
    }
    return false;
}

static bool try_image(struct ruby *ruby, const struct memory *memory, const struct mapping *file)
{
    bool found = succeeded(image_load(&ruby->image, memory, file->start)) &&
                 image_symbol(&ruby->image, "rb_gc") && read_version(ruby);
    if (found)
        (void)snprintf(ruby->path, sizeof(ruby->path), "%s", file->name);
    else
        ruby_deinit(ruby);
    return found;
}

struct error *ruby_find(struct ruby *ruby, const struct memory *memory, const struct maps *maps)
{
    /* The likely names first; then all the rest, since Ruby can be linked into anything. */
    size_t tried = 0;
    for (int likely = 1; likely >= 0; likely--) {
        VEC_EACH (mapping, &maps->list) {
            if (!mapping->executable || has_ruby_name(mapping) != likely)
                continue;
            const struct mapping *file = maps_file_start(maps, mapping);
            if (file && tried++ < CANDIDATE_LIMIT && try_image(ruby, memory, file))
                return NULL;
        }
    }
    return error_new("it is not a Ruby process: no " MACHINE_NAME
                     " CRuby is mapped in it. `memattach list` "
                     "shows the visible Ruby processes");
}

void ruby_deinit(struct ruby *ruby)
{
    image_deinit(&ruby->image);
}
