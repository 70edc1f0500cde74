/* The append probe: hooks the functions of Ruby's C API that lengthen an object, and mmap. */
#include "../malloc/blocks.h"
#include "memattach/base/scope.h"
#include "memattach/probes/appends.h"

#define SAMPLES_A_TARGET 8
#define MOST_SKIPPED 4

struct appends {
    struct probe probe;
    struct watch {
        struct append_target target;
        uint32_t samples;
    } watches[APPEND_SLOTS];
};

/* Which of them the VM calls, and which call or inline each other, differs from build to build. */
static const char *const appending[] = {
    "rb_str_concat", "rb_str_append",      "rb_str_buf_append",    "rb_str_cat",
    "rb_str_resize", "rb_enc_str_buf_cat", "rb_str_modify_expand", "rb_ary_push",
    "rb_ary_cat",    "rb_ary_concat",      "rb_ary_store",         "rb_hash_aset",
    "rb_str_update"};

static struct error *demand(struct probe *probe, struct probe_demand *demand)
{
    (void)probe;
    demand->fixed = sizeof(struct appends_shared);
    return NULL;
}

static struct error *add_hook(struct plan *plan, const struct image *image, const char *name,
                              uint32_t wrapper)
{
    struct import_hook hook = {
        .name = name,
        .function = {.entry = image_symbol(image, name),
                     .wrapper = journal_code(&plan->injection.journal) + wrapper},
        .is_optional = true};
    return hook.function.entry ? VEC_PUSH(&plan->library_hooks, hook) : NULL;
}

static struct error *hook_mmap(struct probe *probe, struct appends_head *head)
{
    struct plan *plan = probe->plan;
    VEC_EACH (mapping, &plan->survey.maps.list) {
        const struct mapping *start =
            mapping->executable ? maps_file_start(&plan->survey.maps, mapping) : NULL;
        AUTO(image_deinit) struct image libc = {0};
        if (!start || !helpers_may_be_in(mapping_file_name(start)) ||
            !succeeded(image_load(&libc, &plan->process->memory, start->start)) ||
            !image_symbol(&libc, "mmap"))
            continue;
        struct range ranges[] = {libc.range, blocks_of(probe->base)->allocator.image.range};
        for (size_t i = 0; i < COUNT_OF(ranges); i++) {
            head->config.libraries[i].start = ranges[i].start;
            head->config.libraries[i].end = ranges[i].end;
        }
        return add_hook(plan, &libc, "mmap", head->wrap_mmap);
    }
    return NULL;
}

static struct error *plan_hooks(struct probe *probe)
{
    struct appends_head *head = probe->head;
    head->config.shared = probe->shared_address;
    for (size_t i = 0; i < COUNT_OF(appending); i++)
        TRY(add_hook(probe->plan, &probe->plan->ruby.image, appending[i], head->wrap_append));
    return hook_mmap(probe, head);
}

const struct probe_ops appends_probe = {
    .size = sizeof(struct appends),
    .needs = &malloc_probe, /* which knows the threads whose frames may be read */
    .part = "appends",
    .demand = demand,
    .plan = plan_hooks,
};

static void arm(struct appends *appends, uint32_t slot)
{
    struct appends_shared *shared = appends->probe.shared;
    const struct watch *watch = &appends->watches[slot];
    shared->records[slot].object = 0;
    shared->records[slot].calls_to_skip = watch->samples % MOST_SKIPPED;
    __atomic_store_n(&shared->armed[slot], watch->target.address, __ATOMIC_RELEASE);
}

void appends_watch(struct attachment *attachment, const struct append_target *targets, size_t count)
{
    struct appends *appends = (struct appends *)attachment_probe(attachment, &appends_probe);
    if (!appends)
        return;
    struct appends_shared *shared = appends->probe.shared;
    uint64_t before[APPEND_SLOTS];
    for (uint32_t slot = 0; slot < APPEND_SLOTS; slot++) {
        before[slot] = appends->watches[slot].target.address;
        __atomic_store_n(&shared->armed[slot], 0, __ATOMIC_RELAXED);
        appends->watches[slot] = (struct watch){0};
    }
    for (const struct append_target *target = targets; target < targets + count; target++) {
        uint32_t slot = target->address == APPEND_ANY_MAPPING ? APPEND_MAPPING_SLOT
                                                              : append_slot_of(target->address);
        /* Two objects of one slot take turns. */
        uint64_t rival = appends->watches[slot].target.address;
        if (!rival || rival == before[slot])
            appends->watches[slot].target = *target;
    }
    for (uint32_t slot = 0; slot < APPEND_SLOTS; slot++)
        if (appends->watches[slot].target.address)
            arm(appends, slot);
}

bool appends_next(struct attachment *attachment, uint32_t *tag, struct append_record *record)
{
    struct appends *appends = (struct appends *)attachment_probe(attachment, &appends_probe);
    for (uint32_t slot = 0; appends && slot < APPEND_SLOTS; slot++) {
        const struct append_record *shared =
            &((const struct appends_shared *)appends->probe.shared)->records[slot];
        struct watch *watch = &appends->watches[slot];
        if (!watch->target.address || watch->samples == SAMPLES_A_TARGET ||
            __atomic_load_n(&shared->object, __ATOMIC_ACQUIRE) != watch->target.address)
            continue;
        *record = *shared;
        record->count = MIN(record->count, APPEND_FRAMES);
        *tag = watch->target.tag;
        if (++watch->samples < SAMPLES_A_TARGET)
            arm(appends, slot);
        return true;
    }
    return false;
}
