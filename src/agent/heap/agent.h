/* Shared by the files of the heap agent. */
#pragma once

#include "memattach/port/intrinsics.h"
#include "memattach/protocol/heap.h"
#include "memattach/protocol/ruby_values.h"

#include <stddef.h>

#pragma GCC visibility push(hidden)

struct heap_state {
    struct heap_exchange exchange;
    struct heap_record *references; /* the last record, if references can be added to it */
    void **step;                    /* the jump buffer that a fault returns to */

    uint64_t *pending;
    size_t pending_count, pending_bytes;
    uint64_t *visited[1 << (ADDRESS_BITS - ZONE_SHIFT)];

    struct {
        const char *name; /* of the variable, or null */
        uint64_t size, value;
    } limit; /* of the object that is being described */

    uint64_t main_thread, members_id;
    uint64_t context_in_fiber, locals_in_context; /* offsets, or 0 if unknown */
    uint64_t borrowed_type[16];                   /* an rb_data_type_t */
};

_Static_assert(sizeof(struct heap_state) + 0x10000 <= HEAP_DATA_BYTES, "a stack follows the state");

extern struct heap_state state;
#define config (state.exchange.config)
#define batch (state.exchange.batch)

/* Calls a function of the VM. Its arguments and result are all words. */
#define VM(name, ...) call_vm(config.functions.name, (const uint64_t[3]){__VA_ARGS__})

static inline void *pointer_to(uint64_t address)
{
    return (void *)address; // NOLINT(performance-no-int-to-ptr)
}

static inline uint64_t call_vm(uint64_t function, const uint64_t arguments[3])
{
    uint64_t (*call)(uint64_t, uint64_t, uint64_t) = pointer_to(function);
    return call(arguments[0], arguments[1], arguments[2]);
}

static inline uint64_t word_at(uint64_t address)
{
    return *(const uint64_t *)pointer_to(address);
}

static inline bool is_object(uint64_t value)
{
    return ruby_is_object(&config.layout, value);
}

static inline unsigned type_of(uint64_t value)
{
    return is_object(value) ? word_at(value) & TYPE_MASK : 0;
}

struct text {
    const char *bytes;
    size_t size;
};

/* values.c. Any value but a String gives null bytes. */
struct text text_of(uint64_t string);
struct text text_from(const char *name);
bool text_is(struct text text, const char *name);
struct ruby_contents items_of(uint64_t array);
/* The name of a T_DATA's type, which may be empty. */
struct text struct_name(uint64_t data);
uint64_t context_of(uint64_t thread);
/* The execution context of a T_DATA that is a Thread or a Fiber; or 0. */
uint64_t context_in(uint64_t data);
struct text id_text(uint64_t id);

/* stream.c */
void put_record(enum heap_record_kind kind, unsigned detail, const uint64_t *address,
                struct text bytes);
void put_reference(uint64_t address);
void send_batch(void);
_Noreturn void finish(enum heap_progress progress);
/* Runs a step that may fault, and returns false if it did. */
bool attempt(void (*step)(uint64_t), uint64_t argument);
_Noreturn void give_up_step(void);

/* marks.c */
bool is_visited(uint64_t address);
/* Queues the object to be described, unless it was already. False if it is garbage. */
bool visit(uint64_t object);

/* describe.c: writes all the records of one object. */
void describe(uint64_t address);

/* labels.c */
void prepare_labels(void);
void put_labels(uint64_t object);
/* Runs the getters of C extensions, so it comes last. */
void put_globals(uint64_t unused);

/* limits.c: the size to which a cache limits itself. No other number leaves the process. */
void note_if_limit(uint64_t holder, struct text name, uint64_t value);
void put_limit(void);

/* places.c: where code was written, and where a Thread or Fiber is. */
void put_places(uint64_t object);

/* finalizers.c */
void follow_finalizers(void);

/* walk.c. `last` is the category of the previous root, or null. */
void follow_root(const char *category, uint64_t object, const char **last);
_Noreturn void walk_heap(void);

#pragma GCC visibility pop
