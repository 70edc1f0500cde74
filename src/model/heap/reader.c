#include "../json/cursor.h"
#include "builder.h"
#include "memattach/base/gzip.h"
#include "memattach/base/scope.h"
#include "memattach/model/heap_reader.h"

#include <inttypes.h>

#define BLOCK_BYTES (1 << 18)
#define PEEK_BYTES 256
#define FORMAT_VERSION 1
#define LONGEST_HEADER 65536
/* Ruby's own dumps miss a few objects, such as the one that they are written to. */
#define FEW_DANGLING 16

struct heap_reader {
    struct builder builder;
    struct record_lists lists;
    struct VEC(char) line;
    uint64_t line_number;
    struct line_counts found, promised; /* `promised` is from the last line; 0 if it has none */
    bool has_header, has_trailer;
};

struct error *heap_reader_create(struct heap_reader **reader, struct heap *heap, bool strings)
{
    *reader = calloc(1, sizeof(**reader));
    if (!*reader)
        return error_no_memory();
    (*reader)->builder = (struct builder){.heap = heap, .strings = strings};
    (*reader)->line_number = 1;
    return builder_start(&(*reader)->builder);
}

void heap_reader_release(struct heap_reader **reader)
{
    if (!*reader)
        return;
    builder_deinit(&(*reader)->builder);
    vec_deinit(&(*reader)->lists.references);
    vec_deinit(&(*reader)->lists.labels);
    vec_deinit(&(*reader)->lists.frames);
    vec_deinit(&(*reader)->line);
    free(*reader);
    *reader = NULL;
}

static char *skip_preamble(char *text)
{
    text += strncmp(text, UTF8_MARK, strlen(UTF8_MARK)) ? 0 : strlen(UTF8_MARK);
    return text + strspn(text, " \t\r");
}

/* Before record_parse(), which overwrites the line. */
static struct error *read_memory_parts(struct heap *heap, const char *line)
{
    size_t size = strcspn(line, "\n");
    json_auto_t *header = NULL;
    if (size <= LONGEST_HEADER)
        TRY(json_parse_text(line, size, 0, &header, NULL));
    const json_t *memory = json_object_get(json_object_get(header, "memattach"), "memory");
    return error_prefix(memory_from_json(memory, &heap->memory), "in \"memory\", ");
}

static struct error *take_line(struct heap_reader *reader)
{
    char *line = skip_preamble(reader->line.items);
    if (*line == '\n')
        return NULL;
    if (!reader->has_header && !reader->found.roots && !reader->found.objects)
        TRY(read_memory_parts(reader->builder.heap, line));
    struct record record;
    TRY(record_parse(&record, &reader->lists, &reader->builder.heap->gaps, line));
    if (record.format_version > FORMAT_VERSION)
        return error_new("the snapshot has format version %" PRIu64 ", and needs a later memattach",
                         record.format_version);
    reader->has_header |= record.is_header;
    reader->has_trailer |= record.is_trailer;
    if (record.is_trailer)
        reader->promised = record.counts;
    if (record.is_header || record.is_trailer)
        return NULL;
    ++*(SPAN_IS(record.type, "ROOT") ? &reader->found.roots : &reader->found.objects);
    return builder_add(&reader->builder, &record, &reader->lists, reader->line_number);
}

static struct error *take_piece(struct heap_reader *reader, const char *bytes, size_t size)
{
    bool is_start = !reader->line.count;
    if (is_start && size >= 2 && (!memcmp(bytes, "\xff\xfe", 2) || !memcmp(bytes, "\xfe\xff", 2)))
        return error_new("the file is in UTF-16. Convert it with `iconv -f UTF-16 -t UTF-8`");
    if (memchr(bytes, '\0', size))
        return error_new("it has a NUL byte, so the file is damaged or is not a heap snapshot");
    if (reader->line.count + size > HEAP_LONGEST_LINE)
        return error_new("it is over the limit of %zu MiB for a line", HEAP_LONGEST_LINE >> 20);
    TRY(VEC_RESERVE(&reader->line, reader->line.count + size + SCANNER_PADDING));
    memset(mempcpy(reader->line.items + reader->line.count, bytes, size), 0, SCANNER_PADDING);
    reader->line.count += size;
    if (bytes[size - 1] != '\n')
        return NULL;
    TRY(take_line(reader));
    reader->line.count = 0;
    reader->line_number++;
    return NULL;
}

static struct error *on_this_line(const struct heap_reader *reader, struct error *error)
{
    return error_prefix(error, "line %" PRIu64 ": ", reader->line_number);
}

struct error *heap_reader_feed(struct heap_reader *reader, const char *bytes, size_t size)
{
    for (size_t piece; size; bytes += piece, size -= piece) {
        const char *newline = memchr(bytes, '\n', size);
        piece = newline ? (size_t)(newline + 1 - bytes) : size;
        struct error *error = take_piece(reader, bytes, piece);
        if (error)
            return on_this_line(reader, error);
    }
    return NULL;
}

static struct error *check_count(const char *things, uint64_t found, uint64_t promised)
{
    if (!promised || found == promised)
        return NULL;
    return error_new("it has %" PRIu64 " %s, but its last line counts %" PRIu64 ", so lines %s. "
                     "Use the file as `memattach heap` wrote it, or take a new snapshot",
                     found, things, promised, found < promised ? "are missing" : "were added");
}

static struct error *check_whole(const struct heap_reader *reader, uint64_t last)
{
    if (reader->has_header && !reader->has_trailer)
        return error_new("line %" PRIu64
                         " is the last but is not the snapshot's end marker, so the file is "
                         "truncated",
                         last);
    if (reader->has_trailer && !reader->has_header)
        return error_new("it has a snapshot's last line but not its first, so lines are missing");
    TRY(check_count("objects", reader->found.objects, reader->promised.objects));
    return check_count("lines of roots", reader->found.roots, reader->promised.roots);
}

struct error *heap_reader_finish(struct heap_reader *reader)
{
    const struct heap *heap = reader->builder.heap;
    if (reader->line.count)
        TRY(heap_reader_feed(reader, "\n", 1));
    uint64_t last = reader->line_number - 1;
    TRY(check_whole(reader, last));
    if (!heap->nodes.count)
        return error_new("it is empty");
    if (!reader->found.roots)
        return error_new("none of its %" PRIu64
                         " lines is a ROOT, so it cannot show what holds the "
                         "objects. Take a whole dump, without `since:`",
                         last);
    vec_deinit(&reader->line);
    vec_deinit(&reader->lists.references);
    vec_deinit(&reader->lists.labels);
    reader->builder.heap->slot_bytes = reader->promised.slot_bytes;
    TRY(builder_finish(&reader->builder));
    /* Ruby's own dumps have no end mark. */
    if (!reader->has_trailer && heap->dangling > FEW_DANGLING + heap->edges.count / 10000)
        return error_new("line %" PRIu64 " is the last, but %" PRIu64 " references lead to objects "
                         "that are missing, so the file is truncated or filtered",
                         last, heap->dangling);
    return NULL;
}

bool heap_file_is_snapshot(gzFile file)
{
    static const char *const first_keys[] = {"\"type\"", "\"address\"", "\"references\""};
    char start[PEEK_BYTES];
    const char *at = gzip_peek(file, start, sizeof(start));
    if (*at++ != '{')
        return false;
    at += strspn(at, " \t\r\n");
    for (size_t i = 0; i < COUNT_OF(first_keys); i++)
        if (!strncmp(at, first_keys[i], strlen(first_keys[i])))
            return true;
    return false;
}

struct error *heap_file_read(gzFile file, bool strings, struct heap *heap)
{
    AUTO(heap_reader_release) struct heap_reader *reader = NULL;
    AUTO_FREE char *block = malloc(BLOCK_BYTES);
    TRY(block ? heap_reader_create(&reader, heap, strings) : error_no_memory());
    for (int size; (size = gzread(file, block, BLOCK_BYTES)) > 0;)
        TRY(heap_reader_feed(reader, block, (size_t)size));
    TRY(on_this_line(reader, gzip_error(file)));
    return heap_reader_finish(reader);
}
