#include "memattach/os/elf/image.h"
#include "memattach/base/scope.h"
#include "memattach/port/machine.h"

#include <gelf.h>
#include <string.h>
#include <sys/mman.h>

#define FILE_LIMIT (UINT64_C(1) << 30)
#define COPY_UNIT UINT64_C(4096)

static struct error *add_segment(struct image *image, uint64_t start, const GElf_Phdr *header)
{
    if (!image->segments.count)
        image->bias = start - (header->p_vaddr - header->p_offset);
    uint64_t address = image->bias + header->p_vaddr;
    if (header->p_offset > FILE_LIMIT || header->p_filesz > FILE_LIMIT - header->p_offset ||
        header->p_memsz > UINT32_MAX || address - start > UINT32_MAX)
        return error_new("its segments are damaged, or larger than 1 GB");
    image->file_size = MAX(image->file_size, header->p_offset + header->p_filesz);
    image->range.end = MAX(image->range.end, address + header->p_memsz);
    return VEC_PUSH(&image->segments, (struct segment){{address, address + header->p_filesz},
                                                       header->p_offset,
                                                       header->p_flags & PF_X,
                                                       header->p_flags & PF_W});
}

static struct error *read_headers(struct image *image, Elf *elf, uint64_t start)
{
    GElf_Ehdr file;
    GElf_Phdr header, dynamic = {0}, unwind = {0};
    if (!gelf_getehdr(elf, &file))
        return error_new("it is not an ELF file");
    if (file.e_machine != MACHINE_ELF || file.e_ident[EI_CLASS] != ELFCLASS64 ||
        file.e_ident[EI_DATA] != ELFDATA2LSB)
        return error_new("it is not an " MACHINE_NAME " program");
    for (int i = 0; i < file.e_phnum; i++) {
        if (!gelf_getphdr(elf, i, &header))
            return error_new("its program headers are not mapped");
        if (header.p_type == PT_LOAD)
            TRY(add_segment(image, start, &header));
        else if (header.p_type == PT_DYNAMIC)
            dynamic = header;
        else if (header.p_type == PT_GNU_EH_FRAME)
            unwind = header;
    }
    image->dynamic.start = image->bias + dynamic.p_vaddr;
    image->dynamic.end = image->dynamic.start + dynamic.p_filesz;
    image->unwind_index = unwind.p_filesz ? image->bias + unwind.p_vaddr : 0;
    return image->file_size < sizeof(file) ? error_new("it has no segments") : NULL;
}

struct error *image_init(struct image *image, const struct memory *memory, uint64_t start)
{
    *image = (struct image){.memory = memory, .range = {start, start}};
    union {
        Elf64_Ehdr header;
        char bytes[COPY_UNIT];
    } page = {0};
    if (memory->read(memory, start, &page, sizeof(page)) < sizeof(page.header))
        return error_new("its first page cannot be read");
    /* Sections are not mapped, so libelf must not look for them. */
    page.header.e_shoff = page.header.e_shnum = page.header.e_shstrndx = 0;

    elf_version(EV_CURRENT);
    Elf *headers = elf_memory(page.bytes, sizeof(page));
    struct error *error = read_headers(image, headers, start);
    elf_end(headers);
    TRY(error);

    image->file = calloc(1, ROUND_UP(image->file_size, COPY_UNIT));
    image->copied = calloc(image->file_size / COPY_UNIT + 1, image->segments.count);
    if (!image->file || !image->copied)
        return error_no_memory();
    memcpy(image->file, &page.header, sizeof(page.header));
    image->elf = elf_memory((char *)image->file, image->file_size);
    return image->elf ? NULL : error_new("libelf rejects it: %s", elf_errmsg(-1));
}

void image_deinit(struct image *image)
{
    elf_end(image->elf);
    free(image->file);
    free(image->copied);
    vec_deinit(&image->segments);
    vec_deinit(&image->imports);
    *image = (struct image){0};
}

const struct segment *image_segment(const struct image *image, uint64_t address)
{
    VEC_EACH (segment, &image->segments)
        if (range_has(segment->range, address))
            return segment;
    return NULL;
}

/* Segments can share a page of the file, so each has its own marks for what is copied. */
static bool *marks_of(const struct image *image, const struct segment *segment)
{
    size_t index = (size_t)(segment - image->segments.items);
    return image->copied + index * (image->file_size / COPY_UNIT + 1);
}

/* Old linkers put the symbols in the code's segment, and those stay in use. */
void image_forget_code(const struct image *image)
{
    VEC_EACH (segment, &image->segments) {
        uint8_t *start = image->file + segment->offset;
        uint64_t size = segment->range.end - segment->range.start;
        uint64_t skipped = -(uintptr_t)start % PAGE_BYTES;
        if (!segment->executable || size < skipped || !segment->offset ||
            (uintptr_t)image->names - (uintptr_t)start < size)
            continue;
        memset(marks_of(image, segment), false, image->file_size / COPY_UNIT + 1);
        (void)madvise(start + skipped, (size - skipped) / PAGE_BYTES * PAGE_BYTES, MADV_DONTNEED);
    }
}

static bool copy_units(const struct image *image, const struct segment *segment, uint64_t first,
                       uint64_t last)
{
    bool *copied = marks_of(image, segment);
    uint64_t limit = segment->offset + (segment->range.end - segment->range.start);
    for (uint64_t unit = first; unit <= last; unit++) {
        uint64_t run = unit;
        while (unit <= last && !copied[unit])
            unit++;
        if (unit == run)
            continue;
        uint64_t from = MAX(run * COPY_UNIT, MAX(segment->offset, sizeof(Elf64_Ehdr)));
        uint64_t to = MIN(unit * COPY_UNIT, limit);
        if (from < to && !memory_read(image->memory, segment->range.start + from - segment->offset,
                                      image->file + from, to - from))
            return false;
        memset(copied + run, true, unit - run);
    }
    return true;
}

const uint8_t *image_bytes(const struct image *image, uint64_t address, uint64_t size)
{
    const struct segment *segment = image_segment(image, address);
    if (!segment || !size || size > segment->range.end - address)
        return NULL;
    uint64_t offset = segment->offset + (address - segment->range.start);
    bool copied = copy_units(image, segment, offset / COPY_UNIT, (offset + size - 1) / COPY_UNIT);
    return copied ? image->file + offset : NULL;
}

bool image_read(const struct image *image, uint64_t address, void *into, size_t size)
{
    const uint8_t *bytes = image_bytes(image, address, size);
    return bytes && memcpy(into, bytes, size);
}

uint64_t image_find_bytes(const struct image *image, const void *bytes, size_t size,
                          bool executable)
{
    VEC_EACH (segment, &image->segments) {
        if (segment->writable || (executable && !segment->executable))
            continue;
        uint64_t length = segment->range.end - segment->range.start;
        const uint8_t *start = image_bytes(image, segment->range.start, length);
        const uint8_t *match = start ? memmem(start, length, bytes, size) : NULL;
        if (match)
            return segment->range.start + (uint64_t)(match - start);
    }
    return 0;
}

bool addresses_have(const struct addresses *addresses, uint64_t address)
{
    VEC_EACH (known, addresses)
        if (*known == address)
            return true;
    return false;
}

struct error *addresses_add(struct addresses *addresses, uint64_t address)
{
    return addresses_have(addresses, address) ? NULL : VEC_PUSH(addresses, address);
}

struct range image_variables(const struct image *image)
{
    struct range variables = {image->range.end, image->range.end};
    VEC_EACH (segment, &image->segments)
        if (segment->writable)
            variables.start = MIN(variables.start, ROUND_UP(segment->range.start, 8));
    return variables;
}
