#include "memattach/model/json_parse.h"

#include <setjmp.h>
#include <stdlib.h>

struct source {
    const char *text;
    size_t size, flags;
    json_load_callback_t read; /* or null, for the text */
    void *context;
};

static _Thread_local jmp_buf *way_out; /* null unless this thread is parsing */

/* Leaving the parser leaks the part of the value that it had built. */
static void *allocate(size_t size)
{
    void *block = malloc(size);
    if (!block && way_out)
        longjmp(*way_out, 1);
    return block;
}

static struct error *parse(const struct source *source, json_t **value, json_error_t *failure)
{
    jmp_buf here;
    *value = NULL;
    json_set_alloc_funcs(allocate, free);
    if (setjmp(here)) {
        way_out = NULL;
        return error_no_memory();
    }
    way_out = &here;
    *value = source->read ? json_load_callback(source->read, source->context, 0, failure)
                          : json_loadb(source->text, source->size, source->flags, failure);
    way_out = NULL;
    return NULL;
}

struct error *json_parse_text(const char *text, size_t size, size_t flags, json_t **value,
                              json_error_t *failure)
{
    return parse(&(struct source){.text = text, .size = size, .flags = flags}, value, failure);
}

struct error *json_parse_stream(json_load_callback_t read, void *context, json_t **value,
                                json_error_t *failure)
{
    return parse(&(struct source){.read = read, .context = context}, value, failure);
}
