/* The input is /proc/PID/maps. What is accepted is in order, and any room found in it is free. */
#include "fuzz.h"
#include "memattach/base/memory.h"
#include "memattach/os/proc/maps.h"
#include "memattach/ruby/ruby.h"

#include <string.h>

static void check_room(const struct maps *maps, uint64_t size, uint64_t low, uint64_t high)
{
    uint64_t room = maps_find_gap(maps, size, low, high);
    if (!room)
        return;
    REQUIRE(room % PAGE_BYTES == 0 && room >= low && room < high && size <= high - room);
    VEC_EACH (mapping, &maps->list)
        REQUIRE(mapping->end <= room || mapping->start >= room + size);
}

static void check_mapping(const struct maps *maps, const struct mapping *mapping)
{
    REQUIRE(mapping == maps->list.items || mapping[-1].end <= mapping->start);
    REQUIRE(maps_find(maps, mapping->start) == mapping);
    REQUIRE(maps_find(maps, mapping->end - 1) == mapping);
    REQUIRE(maps_find(maps, mapping->end) != mapping);
    REQUIRE(!strchr(mapping_file_name(mapping), '/') && !strchr(mapping->name, '\n'));
    const struct mapping *first = maps_file_start(maps, mapping);
    REQUIRE(!first || (first <= mapping && !first->offset && first->inode == mapping->inode));
    check_room(maps, 64 * PAGE_BYTES, mapping->end - INT32_MAX, mapping->start + INT32_MAX);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(scope_fclose) FILE *text = fmemopen((void *)data, size, "r");
    AUTO(maps_deinit) struct maps maps = {0};
    if (!accepted(maps_parse(&maps, text)))
        return 0;
    VEC_EACH (mapping, &maps.list)
        check_mapping(&maps, mapping);
    check_room(&maps, (size % 64 + 1) * PAGE_BYTES, 0, UINT64_MAX);
    ruby_is_likely(&maps);
    return 0;
}
