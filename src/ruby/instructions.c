/* Tells the VM's instructions apart, in the Rubies whose pc lags. Compiled code holds the address
 * of each instruction's handler, and Ruby has tables of those and of their names. */
#include "memattach/base/scope.h"
#include "memattach/ruby/outside.h"

#include <string.h>

#define FIRST_NAMES "nop\0getlocal"
#define FIRST_TRACE_NAME "trace_nop"
#define NAMES_BYTES 2048 /* enough for all the names before FIRST_TRACE_NAME */

/* The instructions that may call malloc, each with its group of leaves or 0. */
static const struct {
    const char *name;
    uint8_t leaf_group;
} allocating[] = {
    {"getblockparam", LEAVES_LITERALS},
    {"getblockparamproxy", LEAVES_LITERALS},
    {"getspecial", LEAVES_LITERALS},
    {"putstring", LEAVES_LITERALS},
    {"tostring", LEAVES_LITERALS},
    {"anytostring", LEAVES_LITERALS},
    {"intern", LEAVES_LITERALS},
    {"newarray", LEAVES_LITERALS},
    {"newarraykwsplat", LEAVES_LITERALS},
    {"duparray", LEAVES_LITERALS},
    {"duphash", LEAVES_LITERALS},
    {"opt_minus", LEAVES_LITERALS},
    {"opt_mult", LEAVES_LITERALS},
    {"opt_plus", LEAVES_PLUS},
    {"setinstancevariable", LEAVES_WRITES},
    {"concatstrings", LEAVES_WRITES},
    {"toregexp", LEAVES_WRITES},
    {"opt_ltlt", LEAVES_WRITES},
    {"setclassvariable", 0},
    {"setconstant", 0},
    {"concatarray", 0},
    {"splatarray", 0},
    {"newhash", 0},
    {"opt_aset", 0},
    {"opt_aset_with", 0},
};

static uint8_t traits_of(const char *name, unsigned leaf_groups)
{
    for (size_t i = 0; i < COUNT_OF(allocating); i++) {
        if (strcmp(name, allocating[i].name) != 0)
            continue;
        bool is_leaf = allocating[i].leaf_group & leaf_groups;
        return INSTRUCTION_ALLOCATES | (is_leaf ? INSTRUCTION_IS_LEAF : 0) |
               (strcmp(name, "opt_plus") ? 0 : INSTRUCTION_COPIES);
    }
    return 0;
}

/* The names are consecutive, in order of opcode. Returns their number, or 0. */
static uint32_t read_traits(const struct ruby *ruby, uint8_t *traits)
{
    uint64_t address = image_find_bytes(&ruby->image, FIRST_NAMES, sizeof(FIRST_NAMES), false);
    const char *name = (const char *)image_bytes(&ruby->image, address, NAMES_BYTES);
    size_t left = NAMES_BYTES;
    for (uint32_t opcode = 0; name && opcode < RUBY_OPCODE_LIMIT; opcode++) {
        size_t size = strnlen(name, left) + 1;
        if (size > left)
            break;
        if (!strcmp(name, FIRST_TRACE_NAME))
            return opcode;
        traits[opcode] = traits_of(name, ruby->layout.leaf_groups);
        name += size;
        left -= size;
    }
    return 0;
}

static uint64_t word_at(const uint8_t *bytes, size_t index)
{
    uint64_t word;
    memcpy(&word, bytes + index * sizeof(word), sizeof(word));
    return word;
}

static size_t count_repeats(const uint8_t *bytes, size_t first, size_t end)
{
    size_t repeats = 0;
    for (size_t i = first; i < end; i++)
        repeats += memmem(bytes + first * 8, (i - first) * 8, bytes + i * 8, 8) != NULL;
    return repeats;
}

/* The table is a run of exactly `count` addresses in vm_exec_core. Without PIE, a switch's table
 * may look the same, but it names its default case again and again. */
static bool is_table(const struct image *image, const uint8_t *bytes, size_t first, size_t count,
                     size_t words)
{
    struct range function;
    if (!range_has(image->range, word_at(bytes, first)) ||
        !image_function(image, word_at(bytes, first), &function))
        return false;
    size_t end = first;
    while (end < words && range_has(function, word_at(bytes, end)))
        end++;
    return end - first == count && !(first && range_has(function, word_at(bytes, first - 1))) &&
           count_repeats(bytes, first, end) < count / 4;
}

static uint64_t find_handlers(const struct image *image, size_t count)
{
    VEC_EACH (segment, &image->segments) {
        uint64_t start = ROUND_UP(segment->range.start, 8);
        size_t words = start < segment->range.end ? (segment->range.end - start) / 8 : 0;
        const uint8_t *bytes = image_bytes(image, start, words * 8);
        for (size_t first = 0; bytes && first < words; first++)
            if (is_table(image, bytes, first, count, words))
                return start + first * 8;
    }
    return 0;
}

void ruby_find_instructions(const struct ruby *ruby, struct ruby_instructions *instructions)
{
    *instructions = (struct ruby_instructions){0};
    size_t count = ruby->layout.pc_lags ? read_traits(ruby, instructions->traits) : 0;
    instructions->handlers = count ? find_handlers(&ruby->image, 2 * count) : 0;
    instructions->count = instructions->handlers ? (uint32_t)count : 0;
}
