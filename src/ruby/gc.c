/* rb_objspace_t is in gc.c, and from 3.4 in gc/default/default.c. */
#include "memattach/ruby/gc.h"
#include "memattach/arch/code.h"

/* How far rgengc.need_major_gc may be after profile.count. */
#define NEAREST_REASONS 0x20
#define FARTHEST_REASONS 0x80
#define CONFIG_BEFORE_FLAGS 4 /* gc_config.full_mark */
#define LARGEST_LIMIT (UINT64_C(1) << 40)

/* rb_during_gc returns one bit of the last field that it reads. */
struct error *ruby_find_gc_flags(const struct ruby_vm *vm, uint64_t *address)
{
    const struct image *image = &vm->ruby->image;
    uint64_t field = code_narrow_field(image, image_symbol(image, "rb_during_gc"));
    *address = field ? vm->objspace + field : 0;
    if (!field)
        return error_new("memattach cannot tell when this build of Ruby %s is collecting garbage",
                         vm->ruby->version);
    return NULL;
}

/* The next word is the number of the last major GC. */
static bool may_be_reasons(const struct ruby_vm *vm, uint64_t address)
{
    struct ruby_counters before = {0}, after = {0};
    uint64_t words[2];
    return ruby_vm_read(vm, &before) &&
           memory_read(vm->ruby->image.memory, address, words, sizeof(words)) &&
           ruby_vm_read(vm, &after) && !((uint32_t)words[0] & ~(uint32_t)GC_MAJOR_REASONS) &&
           words[1] + 1 >= before.major_gcs && words[1] <= after.gcs;
}

static uint64_t find_major_reasons(const struct ruby_vm *vm)
{
    uint64_t count = vm->at.gc_count;
    for (uint64_t at = count + NEAREST_REASONS; at <= count + FARTHEST_REASONS; at += 8)
        if (may_be_reasons(vm, at) &&
            code_sets_bit(&vm->ruby->image, (uint32_t)(at - vm->objspace), GC_MAJOR_BY_OLD_MALLOC))
            return at;
    return 0;
}

/* The flags were found in the code, so their offset confirms the layout of the words before them.
 */
static void find_malloc_words(const struct ruby_vm *vm, struct gc_triggers *triggers)
{
    const struct ruby_layout *layout = &vm->ruby->layout;
    if ((triggers->flags - vm->objspace) / 8 != layout->gc_flags / 8)
        return;
    triggers->malloc_bytes = vm->objspace + layout->malloc_bytes;
    triggers->malloc_limit = vm->objspace + layout->malloc_limit;
}

struct error *ruby_find_gc_triggers(const struct ruby_vm *vm, struct gc_triggers *triggers)
{
    uint64_t limit = 0;
    *triggers = (struct gc_triggers){0};
    if (!vm->ruby->layout.is_classic) {
        TRY(ruby_find_gc_flags(vm, &triggers->flags));
        find_malloc_words(vm, triggers);
        triggers->major_reasons = find_major_reasons(vm);
        if (vm->ruby->layout.has_gc_config && triggers->flags % 8 == CONFIG_BEFORE_FLAGS)
            triggers->allows_major = triggers->flags - CONFIG_BEFORE_FLAGS;
    }
    if (triggers->major_reasons &&
        memory_word(vm->ruby->image.memory, triggers->malloc_limit, &limit) && limit &&
        limit < LARGEST_LIMIT)
        return NULL;
    return error_new("the variables that trigger a GC were not found in this build of Ruby %s",
                     vm->ruby->version);
}
