/* Origins on their way from one memattach to another. RING_INQUIRY_VERSION covers this layout. */
#include "memattach/base/scope.h"
#include "origins_state.h"
#include "state.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

/* Enough for a file's name with every byte escaped. */
#define NAME_LIMIT (4 * RING_TEXT_LIMIT + 64)

/* The rows follow, and then the regions. */
struct header {
    uint64_t inquiry; /* plus the cookie at the start of the ring */
    uint64_t rows, regions;
};

struct saved_row {
    uint32_t line, name_size; /* the name follows */
};

struct saved_region {
    uint64_t first_slot, slot_size; /* its entries follow */
};

static void save_region(FILE *file, const struct tally *tally, const struct region *region)
{
    struct saved_region saved = {(region->number << REGION_SHIFT) + region->first_slot,
                                 region->slot_size};
    struct live_entry entries[REGION_BYTES / SMALLEST_SLOT + 1];
    origins_resolve(entries, tally, region);
    (void)fwrite(&saved, sizeof(saved), 1, file);
    (void)fwrite(entries, sizeof(*entries), region->capacity, file);
}

static bool save(FILE *file, const struct tally *tally, uint64_t inquiry)
{
    struct header header = {inquiry + tally->ring->reserved[0], tally->tables.rows.count, 0};
    VEC_EACH (region, &tally->live.regions)
        header.regions += *region && (*region)->live;
    (void)fwrite(&header, sizeof(header), 1, file);
    for (uint32_t row = 0; row < tally->tables.rows.count; row++) {
        const struct row_key *key = row_key_of(&tally->tables, row);
        const char *name = text_of(&tally->tables, key->file);
        struct saved_row saved = {key->line, (uint32_t)strnlen(name, NAME_LIMIT)};
        (void)fwrite(&saved, sizeof(saved), 1, file);
        (void)fwrite(name, 1, saved.name_size, file);
    }
    VEC_EACH (region, &tally->live.regions)
        if (*region && (*region)->live)
            save_region(file, tally, *region);
    return !fflush(file) && !ferror(file);
}

static int share(const struct tally *tally, uint64_t inquiry)
{
    int fd = memfd_create(ORIGINS_FILE_NAME, MFD_CLOEXEC);
    AUTO(scope_fclose) FILE *file = fdopen(fd, "w");
    if (!file && fd >= 0)
        close(fd);
    return file && save(file, tally, inquiry) ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
}

void origins_answer(const struct tally *tally, struct ring_reader *reader, uint64_t inquiry)
{
    ring_answer(reader, inquiry, share(tally, inquiry));
}

static struct error *malformed(void)
{
    return error_new("its list of allocation sites is corrupt");
}

static struct error *take(FILE *file, void *bytes, size_t size)
{
    return fread(bytes, 1, size, file) == size ? NULL : malformed();
}

static struct error *load_row(struct origins *origins, FILE *file)
{
    struct saved_row saved;
    char name[NAME_LIMIT + 1];
    TRY(take(file, &saved, sizeof(saved)));
    if (saved.name_size > NAME_LIMIT)
        return malformed();
    TRY(take(file, name, saved.name_size));
    name[saved.name_size] = '\0';
    struct origin origin = {.line = saved.line};
    TRY(intern_string(&origins->files, name, &origin.file));
    return VEC_PUSH(&origins->rows, origin);
}

static struct error *load_region(struct origins *origins, FILE *file)
{
    struct saved_region saved;
    struct region *region;
    TRY(take(file, &saved, sizeof(saved)));
    if (!is_slot_size(saved.slot_size))
        return malformed();
    TRY(live_make_region(&origins->live, saved.first_slot, (uint32_t)saved.slot_size, &region));
    TRY(take(file, region->entries, region->capacity * sizeof(*region->entries)));
    for (uint32_t i = 0; i < region->capacity; i++)
        if (region->entries[i].owner >= origins->rows.count)
            return malformed();
    return NULL;
}

struct error *origins_load(struct origins **loaded, FILE *answer, uint64_t inquiry)
{
    struct header header;
    struct origins *origins = *loaded = calloc(1, sizeof(*origins));
    if (!origins)
        return error_no_memory();
    TRY(take(answer, &header, sizeof(header)));
    if (header.inquiry != inquiry)
        return error_new("it answered another snapshot that was taken at the same time");
    for (uint64_t i = 0; i < header.rows; i++)
        TRY(load_row(origins, answer));
    for (uint64_t i = 0; i < header.regions; i++)
        TRY(load_region(origins, answer));
    return NULL;
}
