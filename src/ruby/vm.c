#include "memattach/ruby/vm.h"
#include "memattach/base/scope.h"
#include "memattach/ruby/classic.h"
#include "values.h"

/* total_allocated_objects: its offset in rb_objspace_t, or if counts_by_pool the range of words in
 * rb_size_pool_t or rb_heap_t where it may be. */
#define OBJSPACE_COUNTER 0x18
#define FIRST_POOL_COUNTER 4
#define LAST_POOL_COUNTER 7

#define OBJSPACE_WORDS 256
#define POOL_WORDS_LIMIT 48
#define FEWEST_POOLS 3
#define GC_COUNT_WORDS 16 /* enough for minor_gc_count to count */
#define RACTOR_ALLOWANCE 64

static struct error *find_functions(struct ruby_vm *vm)
{
    bool locks = vm->ruby->layout.class_names_need_lock;
    const struct {
        const char *name;
        uint64_t *address;
        bool is_needed;
    } wanted[] = {
        {"rb_gc_count", &vm->gc_count_getter, true},
        {"rb_errinfo", &vm->context_getter, true},
        {"rb_iseq_path", &vm->at.iseq_path, true},
        {"rb_iseq_label", &vm->at.iseq_label, true},
        {"rb_iseq_line_no", &vm->at.iseq_line_no, true},
        {"rb_iseq_first_lineno", &vm->at.iseq_first_lineno, true},
        {"rb_class_real", &vm->at.class_real, true},
        {"rb_class_path_cached", &vm->at.class_path_cached, true},
        {"rb_class_get_superclass", &vm->at.class_get_superclass, true},
        {"rb_id2str", &vm->at.id2str, true},
        {"rb_vm_lock_enter_body_nb", &vm->at.lock_vm, locks},
        {"rb_vm_lock_leave_body", &vm->at.unlock_vm, locks},
    };
    for (size_t i = 0; i < COUNT_OF(wanted); i++) {
        if (!wanted[i].is_needed)
            continue;
        *wanted[i].address = image_symbol(&vm->ruby->image, wanted[i].name);
        if (!*wanted[i].address)
            return error_new(
                "its Ruby does not export %s, which memattach needs. Use a standard build of Ruby",
                wanted[i].name);
    }
    return NULL;
}

/* The counter's offset changes with patch releases, so it is found by its size. Counts of GCs come
 * before it and the count of frees after it, which can be larger once Ractors have overwritten each
 * other's updates. */
static size_t find_counter_in_pool(const uint64_t *pool, uint64_t gcs)
{
    size_t largest = FIRST_POOL_COUNTER;
    for (size_t i = largest; i <= LAST_POOL_COUNTER; i++)
        largest = pool[i] > pool[largest] ? i : largest;
    bool counts_frees = largest > FIRST_POOL_COUNTER && pool[largest - 1] > 2 * (gcs + 1);
    return largest - counts_frees;
}

/* The size pools are an array in the objspace, and each
 * starts with its slot size: 40, 80, 160 and so on. */
static void find_pool_counters(struct ruby_vm *vm, uint64_t gcs)
{
    uint64_t words[OBJSPACE_WORDS] = {0};
    const struct memory *memory = vm->ruby->image.memory;
    memory->read(memory, vm->objspace, words, MIN(sizeof(words), vm->at.gc_count - vm->objspace));
    for (size_t first = 0; first < OBJSPACE_WORDS; first++) {
        for (size_t stride = LAST_POOL_COUNTER + 1; stride < POOL_WORDS_LIMIT; stride++) {
            size_t pools = 0;
            while (pools < RUBY_COUNTER_LIMIT && first + pools * stride < OBJSPACE_WORDS &&
                   (uint16_t)words[first + pools * stride] == SMALLEST_SLOT << pools)
                pools++;
            if (pools < FEWEST_POOLS)
                continue;
            size_t counter = first + find_counter_in_pool(&words[first], gcs);
            for (size_t i = 0; i < pools; i++)
                vm->at.counters[i] = vm->objspace + (counter + i * stride) * 8;
            return;
        }
    }
}

/* rb_ractor_stdout starts by testing ruby_single_main_ractor, which is not exported from 3.3. */
static struct error *find_single_ractor(struct ruby_vm *vm)
{
    const struct image *image = &vm->ruby->image;
    struct getter_call call = ruby_getter(vm->ruby, image_symbol(image, "rb_ractor_stdout"));
    struct getter_result result;
    getter_run(&call, &result);
    vm->at.single_ractor = result.first_tested;
    if (!range_has(image->range, result.first_tested))
        return error_new("memattach cannot find the Ractor state in this build of Ruby. Use "
                         "another build, or report this with the output of `ruby -v`");
    return NULL;
}

/* The counts of minor and major GCs are adjacent, a little before their sum. A GC that is starting
 * increments the sum first. Gives the address of the second count, or 0 if they do not add up. */
static uint64_t read_major_gcs(const struct ruby_vm *vm, struct ruby_counters *counters)
{
    size_t distance = vm->ruby->layout.minor_gcs_before_count / sizeof(uint64_t);
    uint64_t words[GC_COUNT_WORDS], first = vm->at.gc_count - distance * sizeof(words[0]);
    if (!memory_read(vm->ruby->image.memory, first, words, (distance + 1) * sizeof(words[0])) ||
        words[distance] - words[0] - words[1] > 1)
        return 0;
    counters->gcs = words[distance];
    counters->major_gcs = words[1];
    return first + sizeof(words[0]);
}

struct error *ruby_vm_locate(struct ruby_vm *vm, const struct ruby *ruby)
{
    *vm = (struct ruby_vm){.ruby = ruby};
    TRY(find_functions(vm));
    struct getter_call call = ruby_getter(ruby, vm->gc_count_getter);
    struct getter_result count;
    if (!getter_run(&call, &count))
        return error_of(ERROR_AGAIN, "its VM has not started or has shut down, or it uses a "
                                     "garbage collector other than Ruby's own");
    vm->at.gc_count = count.address;
    vm->at.major_gc_count = read_major_gcs(vm, &(struct ruby_counters){0});
    vm->objspace = count.base;
    vm->at.total_moved = ruby->layout.total_moved ? count.address + ruby->layout.total_moved : 0;
    if (ruby->layout.counts_by_pool)
        find_pool_counters(vm, count.value);
    else
        vm->at.counters[0] = vm->objspace + OBJSPACE_COUNTER;
    return ruby->layout.has_ractors ? find_single_ractor(vm) : NULL;
}

static void read_moves(const struct ruby_vm *vm, struct ruby_counters *counters)
{
    const struct memory *memory = vm->ruby->image.memory;
    uint64_t moved[TYPE_MASK];
    uint16_t by_type = vm->ruby->layout.moves_by_type;
    uint8_t flags;
    counters->pending_moves = 0;
    if (vm->at.total_moved && memory_word(memory, vm->at.total_moved, moved))
        counters->moves = moved[0];
    if (by_type &&
        memory_read(memory, vm->at.counters[0] - GC_FLAGS_BEFORE_COUNTER, &flags, sizeof(flags)) &&
        flags & GC_FLAG_COMPACTING &&
        memory_read(memory, vm->at.gc_count + by_type, moved, sizeof(moved)))
        for (size_t type = 0; type < COUNT_OF(moved); type++)
            counters->pending_moves += moved[type];
}

bool ruby_vm_read(const struct ruby_vm *vm, struct ruby_counters *counters)
{
    if (vm->ruby->layout.is_classic)
        return classic_vm_read(vm, counters);
    const struct memory *memory = vm->ruby->image.memory;
    struct ruby_counters now = *counters;
    uint64_t word = 0;
    now.allocated = 0;
    for (size_t i = 0; i < RUBY_COUNTER_LIMIT && vm->at.counters[i]; i++)
        now.allocated += memory_word(memory, vm->at.counters[i], &word) ? word : 0;
    now.parallel = memory_word(memory, vm->at.single_ractor, &word) && !word;
    read_major_gcs(vm, &now);
    read_moves(vm, &now); /* after the counter, so that it covers every move in that */

    /* Ruby frees the objspace when it exits, so ask last whether it is still there. */
    struct getter_call call = ruby_getter(vm->ruby, vm->gc_count_getter);
    struct getter_result count;
    if (!getter_run(&call, &count) || count.address != vm->at.gc_count)
        return false;
    now.gcs = MAX(now.gcs, count.value);
    *counters = now;
    return true;
}

bool ruby_counts_moves(const struct ruby_vm *vm)
{
    return vm->ruby->layout.moves_by_type || vm->ruby->layout.total_moved;
}

uint64_t ruby_counter_slack(const struct ruby_vm *vm, const struct ruby_counters *counters)
{
    /* Each Ractor may be in the middle of an allocation when the hooks come and when they go. */
    uint64_t each = 2;
    for (size_t i = 0; i < RUBY_COUNTER_LIMIT; i++)
        each += vm->at.counters[i] ? vm->ruby->layout.counter_batch : 0;
    return each * (counters->parallel ? RACTOR_ALLOWANCE : 1);
}

bool ruby_is_starting(struct ruby *ruby, uint64_t thread_pointer)
{
    struct ruby_vm vm;
    struct error *error = ruby_choose_layout(ruby);
    if (!error && ruby->layout.is_classic)
        return false;
    if (!error)
        error = ruby_vm_locate(&vm, ruby);
    if (!error)
        error = ruby_vm_check_frames(&vm, thread_pointer);
    bool is_starting = error && error->kind == ERROR_AGAIN;
    error_destroy(error);
    return is_starting;
}
