/* pprof's format: a gzipped protocol buffer. A sample's class and context are its labels. Blocks
 * from malloc have values of their own, and their caller as the innermost frame. */
#include "formats.h"
#include "pprof.pb-c.h"

#include "memattach/base/text.h"
#include "memattach/model/counts.h"
#include "memattach/model/native.h"
#include "memattach/model/source.h"

#include <string.h>
#include <zlib.h>

#define MAPPING_ID 1
#define VALUES 4
/* Added to zlib's window bits, this asks for a gzip header. */
#define GZIP_WRAPPER 16
#define ZLIB_MEMORY_LEVEL 8

static const char *const value_types[2 * VALUES][2] = {
    {"alloc_objects", "count"},       {"alloc_space", "bytes"},
    {"inuse_objects", "count"},       {"inuse_space", "bytes"},
    {"malloc_alloc_blocks", "count"}, {"malloc_alloc_space", "bytes"},
    {"malloc_inuse_blocks", "count"}, {"malloc_inuse_space", "bytes"},
};

struct gzip_sink {
    ProtobufCBuffer buffer;
    z_stream stream;
    FILE *file;
};

/* Messages that follow each other read as one, with their lists joined. So each sample, location
 * and function is written as soon as it is known, in a Profile of its own. */
struct encoder {
    struct gzip_sink sink;
    const struct profile *profile; /* whose samples are being written */
    bool is_native;
    size_t value_count;
    struct intern_table strings, functions;
    uint64_t location_count;
    struct VEC(uint64_t) location_ids;
    uint64_t *frame_locations; /* 0 until written */
    enum rows_grouping by;
    struct shown_stack shown;
    struct intern_table marks;           /* names that stand where a frame would */
    struct VEC(uint64_t) mark_locations; /* by their ids */
};

static void compress_input(struct gzip_sink *sink, int flush)
{
    uint8_t block[16384];
    do {
        sink->stream.next_out = block;
        sink->stream.avail_out = sizeof(block);
        (void)deflate(&sink->stream, flush);
        (void)fwrite(block, 1, sizeof(block) - sink->stream.avail_out, sink->file);
    } while (!sink->stream.avail_out);
}

static void append(ProtobufCBuffer *buffer, size_t size, const uint8_t *data)
{
    struct gzip_sink *sink = (struct gzip_sink *)buffer;
    sink->stream.next_in = (uint8_t *)data;
    sink->stream.avail_in = (uInt)size;
    compress_input(sink, Z_NO_FLUSH);
}

#define EMIT_ONE(encoder, list, item)                                                              \
    do {                                                                                           \
        Pprof__Profile piece = PPROF__PROFILE__INIT;                                               \
        piece.n_##list = 1;                                                                        \
        piece.list = (__typeof__(*piece.list)[]){item};                                            \
        pprof__profile__pack_to_buffer(&piece, &(encoder)->sink.buffer);                           \
    } while (0)

/* pprof prints names as they are, so they are escaped here. */
static struct error *string_index(struct encoder *encoder, const char *text, int64_t *index)
{
    size_t known = encoder->strings.entries.count;
    uint32_t id = 0;
    TRY(intern(&encoder->strings, text, strlen(text), &id));
    *index = id;
    if (id < known)
        return NULL;
    AUTO_FREE char *printable = text_to_printable(text);
    if (!printable)
        return error_no_memory();
    EMIT_ONE(encoder, strings, printable);
    return NULL;
}

static struct error *add_location(struct encoder *encoder, const char *name, const char *file,
                                  uint32_t line_number, uint64_t *location_id)
{
    Pprof__Function function = PPROF__FUNCTION__INIT;
    TRY(string_index(encoder, name, &function.name));
    TRY(string_index(encoder, file, &function.filename));
    size_t known = encoder->functions.entries.count;
    int64_t key[] = {function.name, function.filename};
    uint32_t id = 0;
    TRY(intern(&encoder->functions, key, sizeof(key), &id));
    function.id = id + 1;
    if (id == known)
        EMIT_ONE(encoder, functions, &function);

    Pprof__Line line = PPROF__LINE__INIT;
    line.function_id = function.id;
    line.line = line_number;
    Pprof__Location location = PPROF__LOCATION__INIT;
    location.id = *location_id = ++encoder->location_count;
    location.mapping_id = MAPPING_ID;
    location.n_lines = 1;
    location.lines = (Pprof__Line *[]){&line};
    EMIT_ONE(encoder, locations, &location);
    return NULL;
}

static struct error *locate_mark(struct encoder *encoder, const char *name)
{
    uint32_t id = 0;
    TRY(intern(&encoder->marks, name, strlen(name), &id));
    if (id == encoder->mark_locations.count) {
        TRY(VEC_PUSH(&encoder->mark_locations, 0));
        TRY(add_location(encoder, name, "", 0, &encoder->mark_locations.items[id]));
    }
    return VEC_PUSH(&encoder->location_ids, encoder->mark_locations.items[id]);
}

static struct error *locate(struct encoder *encoder, const struct selected_path *path)
{
    const struct profile *profile = encoder->profile;
    struct shown_stack *shown = &encoder->shown;
    TRY(shown_stack_fill(shown, profile, path, encoder->by));
    VEC_EACH (index, &shown->frames) {
        const struct profile_frame *frame = &profile->frames.items[*index];
        uint64_t *id = &encoder->frame_locations[*index];
        if (!*id)
            TRY(add_location(encoder, profile_frame_name(frame), frame->file, frame->line, id));
        TRY(VEC_PUSH(&encoder->location_ids, *id));
    }
    if (shown->needs_site) {
        uint64_t id = 0;
        TRY(add_location(encoder, source_of(path->site->file, profile->directory).short_path,
                         path->site->file, path->site->line, &id));
        TRY(VEC_PUSH(&encoder->location_ids, id));
    }
    if (shown->is_cut)
        TRY(locate_mark(encoder, CUT_FRAME));
    return shown->root ? locate_mark(encoder, shown->root) : NULL;
}

static struct error *locate_caller(struct encoder *encoder, const char *class_name)
{
    struct caller_name name = caller_name_of(class_name);
    AUTO_FREE char *library = strndup(class_name, (size_t)name.library_length);
    uint64_t id = 0;
    TRY(library ? add_location(encoder, class_name, library, 0, &id) : error_no_memory());
    return VEC_PUSH(&encoder->location_ids, id);
}

static struct error *add_sample(struct encoder *encoder, const struct selected_path *path)
{
    Pprof__Label label = PPROF__LABEL__INIT, context = PPROF__LABEL__INIT;
    TRY(string_index(encoder, encoder->is_native ? "caller" : "class", &label.key));
    TRY(string_index(encoder, path->site->class_name, &label.text));
    if (path->site->context) {
        TRY(string_index(encoder, "context", &context.key));
        TRY(string_index(encoder, path->site->context, &context.text));
    }
    encoder->location_ids.count = 0;
    if (encoder->is_native)
        TRY(locate_caller(encoder, path->site->class_name));
    TRY(locate(encoder, path));
    const struct profile_counts *counts = &path->counts;
    Pprof__Sample sample = PPROF__SAMPLE__INIT;
    sample.n_location_ids = encoder->location_ids.count;
    sample.location_ids = encoder->location_ids.items;
    uint64_t own[VALUES] = {counts->allocated, counts_allocated_bytes(counts),
                            counts_in_use(counts), counts_in_use_bytes(counts)};
    int64_t values[2 * VALUES] = {0};
    memcpy(values + (encoder->is_native ? VALUES : 0), own, sizeof(own));
    sample.n_values = encoder->value_count;
    sample.values = values;
    sample.n_labels = path->site->context ? 2 : 1;
    sample.labels = (Pprof__Label *[]){&label, &context};
    EMIT_ONE(encoder, samples, &sample);
    return NULL;
}

static struct error *add_comment(struct encoder *encoder, const char *prefix, const char *text)
{
    AUTO_FREE char *comment = text_format("%s%s", prefix, text);
    int64_t index = 0;
    TRY(comment ? string_index(encoder, comment, &index) : error_no_memory());
    EMIT_ONE(encoder, comments, index);
    return NULL;
}

static struct error *add_value_type(struct encoder *encoder, const char *const names[2],
                                    Pprof__ValueType *type)
{
    pprof__value_type__init(type);
    TRY(string_index(encoder, names[0], &type->type));
    return string_index(encoder, names[1], &type->unit);
}

static int64_t nanoseconds(double seconds)
{
    return (int64_t)MIN(seconds * 1e9, 9e18);
}

static struct error *add_header(struct encoder *encoder, enum rows_order order)
{
    int64_t empty;
    TRY(string_index(encoder, "", &empty));
    Pprof__ValueType types[2 * VALUES] = {0}, period_type;
    for (size_t i = 0; i < encoder->value_count; i++) {
        TRY(add_value_type(encoder, value_types[i], &types[i]));
        EMIT_ONE(encoder, sample_types, &types[i]);
    }
    TRY(add_value_type(encoder, (const char *const[]){"objects", "count"}, &period_type));

    /* This tells pprof that there is nothing to symbolize. */
    Pprof__Mapping mapping = PPROF__MAPPING__INIT;
    mapping.id = MAPPING_ID;
    mapping.has_functions = mapping.has_filenames = mapping.has_line_numbers = true;
    TRY(string_index(encoder, "ruby", &mapping.filename));
    EMIT_ONE(encoder, mappings, &mapping);

    Pprof__Profile header = PPROF__PROFILE__INIT;
    header.time_nanos = nanoseconds(encoder->profile->started_at);
    header.duration_nanos = nanoseconds(encoder->profile->duration_seconds);
    header.period_type = &period_type;
    header.period = encoder->profile->sample_rate;
    header.default_sample_type = types[order == ROWS_MOST_ALLOCATED         ? 0
                                       : order == ROWS_MOST_ALLOCATED_BYTES ? 1
                                       : order == ROWS_MOST_LIVE            ? 2
                                                                            : 3]
                                     .type;
    pprof__profile__pack_to_buffer(&header, &encoder->sink.buffer);
    return NULL;
}

static void encoder_deinit(struct encoder *encoder)
{
    (void)deflateEnd(&encoder->sink.stream);
    intern_deinit(&encoder->strings);
    intern_deinit(&encoder->functions);
    vec_deinit(&encoder->location_ids);
    free(encoder->frame_locations);
    shown_stack_deinit(&encoder->shown);
    intern_deinit(&encoder->marks);
    vec_deinit(&encoder->mark_locations);
}

static struct error *add_samples(struct encoder *encoder, const struct selection *selection)
{
    encoder->profile = selection->profile;
    free(encoder->frame_locations);
    TRY(ALLOCATE(encoder->frame_locations, selection->profile->frames.count));
    VEC_EACH (path, &selection->paths)
        TRY(add_sample(encoder, path));
    return NULL;
}

struct error *write_pprof(FILE *file, const struct profile_view *view)
{
    AUTO(encoder_deinit)
    struct encoder encoder = {.sink = {.buffer = {append}, .file = file}, .profile = view->profile};
    encoder.by = view->options->by;
    encoder.value_count = view->profile->native ? 2 * VALUES : VALUES;
    if (deflateInit2(&encoder.sink.stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED,
                     MAX_WBITS + GZIP_WRAPPER, ZLIB_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        return error_no_memory();
    TRY(add_header(&encoder, view->options->sort));
    VEC_EACH (caveat, &view->caveats)
        TRY(add_comment(&encoder, caveat->is_warning ? "Warning: " : "Note: ", caveat->text));
    TRY(add_comment(&encoder, "", caveat_about_bytes(view->profile)));
    if (view->profile->memory.rss_bytes)
        TRY(add_comment(&encoder, "", memory_division(&view->profile->memory).text));
    TRY(add_samples(&encoder, &view->selection));
    encoder.is_native = true;
    if (view->profile->native)
        TRY(add_samples(&encoder, &view->native));
    compress_input(&encoder.sink, Z_FINISH);
    return NULL;
}
