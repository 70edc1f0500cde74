#include "memattach/base/scope.h"
#include "members.h"

#include <string.h>

/* Our own lines pose as a root with no references, which other tools skip. */
#define OWN_LINE "{\"type\":\"ROOT\", \"root\":\"memattach\", \"references\":[], "
/* An extension can report any size, such as a negative one. */
#define MEMSIZE_LIMIT (UINT64_C(1) << 47)
#define LONGEST_PREFIX "thread-variable :"

static struct error *check_file(const struct dump_writer *writer)
{
    return ferror(writer->file) ? error_system("cannot write the snapshot") : NULL;
}

static struct error *malformed(void)
{
    return error_new("its forked copy sent a malformed record, so its memory may be corrupt");
}

struct error *dump_begin(struct dump_writer *writer, const struct dump_heading *heading)
{
    writer->strings = heading->strings;
    (void)fprintf(writer->file,
                  OWN_LINE "\"memattach\":{\"format_version\":%d, \"pid\":%d, \"ruby\":\"%s\", "
                           "\"time\":%.3f, \"rss_bytes\":%lu, \"gcs\":%lu, \"major_gcs\":%lu, "
                           "\"strings\":%s, \"profiled\":%s, \"dropped\":%lu, "
                           "\"sample_rate\":%lu",
                  DUMP_FORMAT_VERSION, heading->pid, heading->ruby_version, heading->wall_time,
                  heading->rss_bytes, heading->gcs, heading->major_gcs,
                  heading->strings ? "true" : "false", writer->origins ? "true" : "false",
                  heading->dropped, MAX(heading->sample_rate, 1));
    if (heading->memory && heading->memory->rss_bytes) {
        json_auto_t *memory = memory_to_json(heading->memory);
        if (!memory)
            return error_no_memory();
        put(writer->file, ", \"memory\":");
        (void)json_dumpf(memory, writer->file, JSON_COMPACT | JSON_ENSURE_ASCII);
    }
    put(writer->file, "}}\n");
    return check_file(writer);
}

static int compare_labels(const void *left, const void *right)
{
    const struct dump_label *a = left, *b = right;
    return a->address != b->address ? COMPARE(a->address, b->address) : COMPARE(a->text, b->text);
}

static struct error *put_label(const struct dump_writer *writer, const struct dump_label *label)
{
    static const char *const prefixes[LABEL_KINDS] = {[LABEL_VARIABLE] = "",
                                                      [LABEL_CONSTANT] = "::",
                                                      [LABEL_KEY] = "[:",
                                                      [LABEL_MEMBER] = ".",
                                                      [LABEL_LOCAL] = "local ",
                                                      [LABEL_FIBER_LOCAL] = "fiber-local :",
                                                      [LABEL_THREAD_VARIABLE] = LONGEST_PREFIX,
                                                      [LABEL_FIBER_STORAGE] = "fiber-storage :"};
    char text[sizeof(LONGEST_PREFIX) + HEAP_NAME_LIMIT];
    char *end = mempcpy(stpcpy(text, prefixes[label->kind]),
                        writer->label_texts.items + label->text, label->size);
    if (label->kind == LABEL_KEY)
        *end++ = ']';
    put_address(writer->file, label == writer->labels.items ? ", \"labels\":{" : ", ",
                label->address);
    return put_text(writer->file, ":", text, (size_t)(end - text));
}

/* A key may stand only once in a JSON object, so the first name of each address wins. */
static struct error *put_labels(struct dump_writer *writer)
{
    VEC_SORT(&writer->labels, compare_labels);
    VEC_EACH (label, &writer->labels)
        if (label == writer->labels.items || label->address != label[-1].address)
            TRY(put_label(writer, label));
    if (writer->labels.count)
        put(writer->file, "}");
    writer->labels.count = writer->label_texts.count = 0;
    return NULL;
}

static void enter_stage(struct dump_writer *writer, unsigned stage)
{
    bool is_in_list = writer->stage == RECORD_REFERENCES || writer->stage == RECORD_FRAME;
    if (is_in_list && stage != writer->stage)
        put(writer->file, "]");
    writer->stage = stage;
}

static struct error *end_line(struct dump_writer *writer)
{
    if (!writer->stage)
        return NULL;
    enter_stage(writer, 0);
    TRY(put_labels(writer));
    if (writer->object.address)
        TRY(put_object_end(writer));
    put(writer->file, "}\n");
    writer->object = (struct heap_object){0};
    writer->texts_put = 0;
    return NULL;
}

static struct error *take_object(struct dump_writer *writer, const void *bytes, size_t size)
{
    struct heap_object *object = &writer->object;
    if (size != sizeof(*object))
        return malformed();
    memcpy(object, bytes, size);
    if (!object->address)
        return malformed();
    if (object->memsize >= MEMSIZE_LIMIT)
        object->memsize = 0;
    writer->objects++;
    writer->bytes += object->memsize;
    put_object_start(writer);
    return NULL;
}

static struct error *take_text(struct dump_writer *writer, struct heap_record record,
                               const char *bytes)
{
    static const char *const keys[TEXT_KINDS] = {[TEXT_NAME] = ", \"name\":",
                                                 [TEXT_REAL_CLASS_NAME] = ", \"real_class_name\":",
                                                 [TEXT_STRUCT] = ", \"struct\":",
                                                 [TEXT_VALUE] = ", \"value\":"};
    if (record.detail >= TEXT_KINDS || writer->texts_put & 1U << record.detail ||
        (record.detail == TEXT_VALUE && !writer->strings))
        return malformed();
    writer->texts_put |= 1U << record.detail;
    return put_text(writer->file, keys[record.detail], bytes, record.size);
}

static struct error *take_references(struct dump_writer *writer, bool first,
                                     const uint64_t *addresses, size_t size)
{
    if (!size || size % 8)
        return malformed();
    for (size_t i = 0; i < size / 8; i++)
        put_address(writer->file, first && !i ? ", \"references\":[" : ", ", addresses[i]);
    return NULL;
}

static struct error *take_label(struct dump_writer *writer, struct heap_record record,
                                const uint64_t *words)
{
    size_t size = record.size - sizeof(*words), used = writer->label_texts.count;
    if (record.detail >= LABEL_KINDS || size > HEAP_NAME_LIMIT)
        return malformed();
    TRY(VEC_RESERVE(&writer->label_texts, used + size + 1));
    memcpy(writer->label_texts.items + used, words + 1, size);
    writer->label_texts.count += size + 1;
    return VEC_PUSH(&writer->labels,
                    (struct dump_label){*words, used, record.detail, (uint16_t)size});
}

/* A limit, a source or a frame, as an array of a text, a number, and for a frame its method. */
static struct error *take_tuple(struct dump_writer *writer, struct heap_record record, bool first,
                                const uint64_t *words)
{
    bool is_frame = record.kind == RECORD_FRAME;
    if (record.size < sizeof(*words) + record.detail || (!first && !is_frame))
        return malformed();
    const char *text = (const char *)(words + 1);
    const char *before = record.kind == RECORD_LIMIT    ? ", \"limit\":["
                         : record.kind == RECORD_SOURCE ? ", \"source\":["
                         : first                        ? ", \"stack\":[["
                                                        : ", [";
    TRY(put_text(writer->file, before, text + record.detail,
                 record.size - sizeof(*words) - record.detail));
    put_number(writer->file, ", ", *words);
    if (is_frame)
        TRY(put_text(writer->file, ", ", text, record.detail));
    put(writer->file, "]");
    return NULL;
}

static struct error *take_record(struct dump_writer *writer, struct heap_record record,
                                 const uint64_t *words)
{
    unsigned before = writer->stage;
    if (record.kind == RECORD_ROOT || record.kind == RECORD_OBJECT)
        TRY(end_line(writer));
    else if (!before || record.kind < before)
        return malformed();
    enter_stage(writer, record.kind);

    switch (record.kind) {
    case RECORD_ROOT:
        writer->roots++;
        return put_text(writer->file, "{\"type\":\"ROOT\", \"root\":", (const char *)words,
                        record.size);
    case RECORD_OBJECT:
        return take_object(writer, words, record.size);
    case RECORD_TEXT:
        return take_text(writer, record, (const char *)words);
    case RECORD_REFERENCES:
        return take_references(writer, before != RECORD_REFERENCES, words, record.size);
    case RECORD_LABEL:
        return take_label(writer, record, words);
    case RECORD_LIMIT:
    case RECORD_SOURCE:
    case RECORD_FRAME:
        return take_tuple(writer, record, before != record.kind, words);
    default:
        return malformed();
    }
}

struct error *dump_batch(struct dump_writer *writer, const struct heap_batch *batch)
{
    if (batch->used > HEAP_BATCH_WORDS)
        return malformed();
    for (size_t at = 0; at < batch->used;) {
        struct heap_record record;
        memcpy(&record, &batch->words[at++], sizeof(record));
        size_t words = ((size_t)record.size + 7) / 8;
        if (words > batch->used - at)
            return malformed();
        TRY(take_record(writer, record, batch->words + at));
        at += words;
    }
    return check_file(writer);
}

struct error *dump_end(struct dump_writer *writer, const struct heap_batch *batch)
{
    TRY(end_line(writer));
    (void)fprintf(writer->file,
                  OWN_LINE "\"memattach_end\":{\"objects\":%lu, \"bytes\":%lu, \"slot_bytes\":%lu, "
                           "\"unsized\":%lu, \"unread\":%lu, \"unlabelled\":%lu, \"roots\":%lu}}\n",
                  writer->objects, writer->bytes, batch->slot_bytes, batch->unsized, batch->unread,
                  batch->unlabelled, writer->roots);
    (void)fflush(writer->file);
    return check_file(writer);
}

void dump_deinit(struct dump_writer *writer)
{
    vec_deinit(&writer->labels);
    vec_deinit(&writer->label_texts);
}
