/* Which objects have been visited, and which of those are still to be described. The GC's own marks
 * are left alone, because it may be halfway through a cycle. */
#include "agent.h"

#include <asm/unistd.h>
#include <linux/mman.h>

#define ZONE_BYTES (UINT64_C(1) << ZONE_SHIFT)
#define FIRST_PENDING_BYTES (UINT64_C(1) << 20)

static void *memory_call(long number, uint64_t first, uint64_t second, uint64_t third,
                         uint64_t fourth)
{
    number = raw_system_call(number, first, second, third, fourth, UINT64_MAX);
    if (number < 0)
        finish(HEAP_OUT_OF_MEMORY);
    return pointer_to((uint64_t)number);
}

static void *map_zeros(uint64_t size)
{
    return memory_call(__NR_mmap, 0, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE);
}

static void grow_pending(void)
{
    size_t old = state.pending_bytes;
    state.pending_bytes = old ? old * 2 : FIRST_PENDING_BYTES;
    state.pending = old ? memory_call(__NR_mremap, (uintptr_t)state.pending, old,
                                      state.pending_bytes, MREMAP_MAYMOVE)
                        : map_zeros(state.pending_bytes);
}

bool is_visited(uint64_t address)
{
    const uint64_t *bits = address >> ADDRESS_BITS ? NULL : state.visited[address >> ZONE_SHIFT];
    uint64_t index = address % ZONE_BYTES / 8;
    return bits && address % 8 == 0 && bits[index / 64] >> index % 64 & 1;
}

/* A stale word on a stack can point at an object that awaits the sweep, whose own references may
 * be gone. The GC never meets one, since it finishes the sweep before it marks. */
static bool is_garbage(uint64_t object)
{
    unsigned type = type_of(object);
    if (!type || type == TYPE_ZOMBIE || type == TYPE_MOVED)
        return true;
    return config.functions.rb_objspace_garbage_object_p
               ? (uint8_t)VM(rb_objspace_garbage_object_p, object)
               : !(uint8_t)VM(rb_objspace_markable_object_p, object);
}

bool visit(uint64_t object)
{
    if (is_visited(object))
        return true;
    if (object >> ADDRESS_BITS || is_garbage(object))
        return false;

    uint64_t **bits = &state.visited[object >> ZONE_SHIFT], index = object % ZONE_BYTES / 8;
    if (!*bits)
        *bits = map_zeros(ZONE_BYTES / 8 / 8);
    (*bits)[index / 64] |= UINT64_C(1) << index % 64;
    if (state.pending_count * 8 == state.pending_bytes)
        grow_pending();
    state.pending[state.pending_count++] = object;
    return true;
}
