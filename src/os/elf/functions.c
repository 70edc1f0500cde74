/* Function bounds from .eh_frame_hdr, as the Linux Standard Base describes it. */
#include "memattach/os/elf/image.h"

struct index_header {
    uint8_t version, frames_encoding, count_encoding, table_encoding;
    int32_t frames;
    uint32_t count;
};

/* Both are relative to the header. */
struct index_entry {
    int32_t function, description;
};

struct description {
    uint32_t length, common_part;
    int32_t function; /* relative to this member */
    uint32_t function_size;
};

/* The encodings that every linker writes. */
enum {
    UNSIGNED_4 = 0x03,
    PC_RELATIVE_SIGNED_4 = 0x1b,
    DATA_RELATIVE_SIGNED_4 = 0x3b,
};

/* The unwind entry of the last function to start at or before `address`, or 0. */
static uint64_t find_description(const struct image *image, uint64_t address)
{
    uint64_t index = image->unwind_index;
    struct index_header header;
    if (!image_read(image, index, &header, sizeof(header)) || header.version != 1 ||
        header.frames_encoding != PC_RELATIVE_SIGNED_4 || header.count_encoding != UNSIGNED_4 ||
        header.table_encoding != DATA_RELATIVE_SIGNED_4)
        return 0;

    uint64_t found = 0;
    for (uint64_t low = 0, high = header.count; low < high;) {
        uint64_t middle = (low + high) / 2;
        struct index_entry entry;
        if (!image_read(image, index + sizeof(header) + middle * sizeof(entry), &entry,
                        sizeof(entry)))
            return 0;
        if (index + (uint64_t)entry.function <= address) {
            found = index + (uint64_t)entry.description;
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return found;
}

static bool find_described(const struct image *image, uint64_t address, struct range *function)
{
    uint64_t found = find_description(image, address);
    struct description description;
    if (!found || !image_read(image, found, &description, sizeof(description)))
        return false;
    function->start =
        found + offsetof(struct description, function) + (uint64_t)description.function;
    function->end = function->start + description.function_size;
    return range_has(*function, address);
}

bool image_function(const struct image *image, uint64_t address, struct range *function)
{
    return find_described(image, address, function) ||
           image_exported_function(image, address, function);
}

/* The length of the augmentation comes next, and only a pointer to handlers is ever put there. */
bool image_function_has_handlers(const struct image *image, uint64_t address)
{
    struct range function;
    uint8_t length;
    return !find_described(image, address, &function) ||
           !image_read(image, find_description(image, address) + sizeof(struct description),
                       &length, sizeof(length)) ||
           length;
}
