/* What an object's flags and slot say about it in Ruby 1.8.7. */
#include "memattach/base/scope.h"
#include "memattach/ruby/classic.h"

/* Words of struct RString and struct RArray in ruby.h. */
enum {
    LENGTH = 2,
    TEXT_POINTER = 3,
    TEXT_CAPACITY = 4,
    ELEMENTS_CAPACITY = 3,
    ELEMENTS_POINTER = 4,
};

void classic_name_internal(unsigned type, char *name, size_t size)
{
    static const char *const names[CLASSIC_TYPE_MASK + 1] = {
        [CLASSIC_CLASS] = "hidden Class",
        [CLASSIC_ICLASS] = "include class",
        [CLASSIC_STRING] = "hidden String",
        [CLASSIC_ARRAY] = "hidden Array",
        [CLASSIC_VARMAP] = "varmap",
        [CLASSIC_SCOPE] = "scope",
        [CLASSIC_NODE] = "node",
    };
    const char *known = names[type & CLASSIC_TYPE_MASK];
    (void)snprintf(name, size, "(%s)", known ? known : "hidden object");
}

uint64_t classic_buffer_bytes(const struct ruby_layout *layout, const uint64_t *slot)
{
    uint64_t flags = slot[0], type = flags & CLASSIC_TYPE_MASK;
    if (type == CLASSIC_ARRAY && slot[ELEMENTS_POINTER])
        return slot[ELEMENTS_CAPACITY] * 8;
    if (type != CLASSIC_STRING || !slot[TEXT_POINTER])
        return 0;
    /* With STR_ASSOC an object stands in place of the capacity, and a String that has taken over
     * another's buffer has 0 there. */
    bool has_capacity = !(flags & (uint64_t)layout->shared_flag << 1);
    return MAX(slot[LENGTH], has_capacity ? slot[TEXT_CAPACITY] : 0) + 1;
}
