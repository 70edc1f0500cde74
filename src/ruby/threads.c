/* Finds the links between a native thread, its rb_thread_t and its execution context. */
#include "memattach/arch/code.h"
#include "memattach/port/machine.h"
#include "memattach/ruby/outside.h"

#include <string.h>

/* Words among which each has its pointer to the other. */
#define THREAD_WORDS 10
#define FIRST_THREAD_FIELD 5
#define LAST_THREAD_FIELD 9
#define GLIBC_KEY_VALUES ((struct range){GLIBC_KEYS_START, GLIBC_KEYS_END})
/* musl's struct pthread has a pointer to an array of 128 values. */
#define MUSL_KEY_VALUES ((struct range){0, 0x400})
#define FIELD_LIMIT 0x1000
#define LEAST_BLOCKING_FIELD 0x40

static bool find_links(const struct memory *memory, uint64_t thread, struct ruby_threads *threads)
{
    uint64_t fields[THREAD_WORDS], context[LAST_THREAD_FIELD + 1];
    if (!memory_read(memory, thread, fields, sizeof(fields)))
        return false;
    for (uint32_t i = 0; i < THREAD_WORDS; i++) {
        if (!memory_read(memory, fields[i], context, sizeof(context)) ||
            context[CONTEXT_FRAME / 8] - context[CONTEXT_STACK / 8] >=
                context[CONTEXT_STACK_WORDS / 8] * 8 ||
            context[CONTEXT_STACK_WORDS / 8] > UINT32_MAX)
            continue;
        for (uint32_t j = FIRST_THREAD_FIELD; j <= LAST_THREAD_FIELD; j++) {
            if (context[j] == thread) {
                threads->context_in_thread = i * 8;
                threads->thread_in_context = j * 8;
                return true;
            }
        }
    }
    return false;
}

/* Where struct pthread has the pointer to the keys' values; 0 if it has the values themselves.
 * musl's pthread_getspecific follows that pointer with no branch, and glibc's tests the key first.
 */
static uint32_t find_key_table(const struct image *ruby)
{
    uint64_t function = 0;
    VEC_EACH (import, &ruby->imports)
        if (!strcmp(import->name, "pthread_getspecific"))
            memory_word(ruby->memory, import->slot, &function);
    uint64_t field = code_loaded_field(ruby->memory, function);
    return field < FIELD_LIMIT ? (uint32_t)field : 0;
}

static bool find_thread_key(const struct image *ruby, uint64_t thread_pointer,
                            struct ruby_threads *threads)
{
    uint64_t values, thread;
    threads->key_table = find_key_table(ruby);
    struct range offsets = threads->key_table ? MUSL_KEY_VALUES : GLIBC_KEY_VALUES;
    if (!memory_word(ruby->memory, thread_pointer + threads->key_table, &values))
        return false;
    for (uint64_t at = offsets.start; at < offsets.end; at += 8) {
        threads->own_thread = (uint32_t)at;
        if (memory_word(ruby->memory, values + at, &thread) && thread &&
            find_links(ruby->memory, thread, threads))
            return true;
    }
    return false;
}

static bool find_own_thread(const struct ruby_vm *vm, uint64_t thread_pointer,
                            struct ruby_threads *threads)
{
    const struct memory *memory = vm->ruby->image.memory;
    uint64_t context, thread;
    if (!vm->ruby->layout.context_is_thread_local)
        return find_thread_key(&vm->ruby->image, thread_pointer, threads);
    if (memory_word(memory, thread_pointer + vm->at.context, &context)) {
        for (uint64_t at = FIRST_THREAD_FIELD * 8; at <= LAST_THREAD_FIELD * 8; at += 8)
            if (memory_word(memory, context + at, &thread) && find_links(memory, thread, threads) &&
                threads->thread_in_context == at)
                return true;
    }
    return false;
}

/* ruby_thread_has_gvl_p ends by comparing blocking_region_buffer with 0. */
static uint32_t find_blocking_field(const struct image *image)
{
    uint64_t field = code_null_tested_field(image, image_symbol(image, "ruby_thread_has_gvl_p"));
    return field >= LEAST_BLOCKING_FIELD && field < FIELD_LIMIT ? (uint32_t)field : 0;
}

bool ruby_find_threads(const struct ruby_vm *vm, uint64_t thread_pointer,
                       struct ruby_threads *threads)
{
    const struct image *image = &vm->ruby->image;
    *threads = (struct ruby_threads){.blocking_in_thread = find_blocking_field(image),
                                     .during_gc = image_symbol(image, "rb_during_gc")};
    bool found = threads->blocking_in_thread && threads->during_gc &&
                 find_own_thread(vm, thread_pointer, threads);
    if (!found)
        *threads = (struct ruby_threads){0};
    return found;
}
