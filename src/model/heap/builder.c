#include "builder.h"
#include "memattach/base/scope.h"
#include "memattach/base/text.h"

#define LONGEST_NAME 4096
#define LONGEST_VALUE 80
#define MOST_FRAMES 64
#define MOST_ITEMS (UINT32_MAX / 2)
/* So that no sum of sizes can overflow. */
#define MOST_BYTES (UINT64_C(1) << 47)

static struct error *intern_span(struct intern_table *table, struct span span, size_t limit,
                                 uint32_t *id)
{
    size_t size = MIN(span.size, limit);
    /* Valid text is the same once it is escaped, and what the table has is valid. */
    if (!size || intern_find(table, span.start, size, id)) {
        *id = size ? *id : 0;
        return NULL;
    }
    AUTO_FREE char *text = text_to_utf8(span.start, size);
    return text ? intern(table, text, strlen(text), id) : error_no_memory();
}

struct error *builder_start(struct builder *builder)
{
    const char *copy;
    TRY(intern_string(&builder->heap->texts, "", &copy));
    TRY(intern_string(&builder->heap->labels, "", &copy));
    TRY(intern_string(&builder->heap->labels, "(class)", &copy));
    return VEC_RESERVE(&builder->heap->edges, 1);
}

void builder_deinit(struct builder *builder)
{
    intern_deinit(&builder->kind_keys);
    vec_deinit(&builder->lines);
    free(builder->slots);
}

static enum heap_type type_of(struct span type)
{
    static const char *const names[] = {
        [HEAP_ROOT] = "ROOT",     [HEAP_CLASS] = "CLASS",   [HEAP_MODULE] = "MODULE",
        [HEAP_ICLASS] = "ICLASS", [HEAP_STRING] = "STRING", [HEAP_ARRAY] = "ARRAY",
        [HEAP_HASH] = "HASH",     [HEAP_IMEMO] = "IMEMO",   [HEAP_DATA] = "DATA"};
    for (enum heap_type i = HEAP_ROOT; i < COUNT_OF(names); i++)
        if (*type.start == *names[i] && type.size == strlen(names[i]) &&
            !memcmp(type.start, names[i], type.size))
            return i;
    return HEAP_OTHER;
}

static struct error *find_kind(struct builder *builder, const struct record *record,
                               enum heap_type type, uint32_t *kind)
{
    struct intern_table *texts = &builder->heap->texts;
    struct kind_key key = {.type = (uint16_t)type, .shared = record->shared};
    TRY(intern_span(texts, record->detail.size ? record->detail : record->type, LONGEST_NAME,
                    &key.detail));
    if (type == HEAP_CLASS || type == HEAP_MODULE || type == HEAP_ICLASS || type == HEAP_ROOT) {
        key.superclass = record->superclass;
        key.singleton = record->singleton;
        TRY(intern_span(texts, record->name, LONGEST_NAME, &key.own_name));
        TRY(intern_span(texts, record->real_class_name, LONGEST_NAME, &key.real_class_name));
    } else if (type != HEAP_IMEMO) {
        key.class_address = record->class_address;
    }
    return intern(&builder->kind_keys, &key, sizeof(key), kind);
}

static bool is_address(uint64_t address)
{
    return address && address < ADDRESS_LIMIT && address % ADDRESS_ALIGNMENT == 0;
}

static struct error *add_edge(struct heap *heap, uint64_t address, uint32_t label)
{
    struct heap_edge edge;
    memcpy(&edge, &(uint64_t){address / ADDRESS_ALIGNMENT << LABEL_BITS | label}, sizeof(edge));
    return is_address(address) ? VEC_PUSH(&heap->edges, edge) : NULL;
}

static int compare_labelled(const void *left, const void *right)
{
    const struct labelled *a = left, *b = right;
    return COMPARE(a->address, b->address);
}

/* Only Symbol keys can exhaust the labels, so they may use just half of them. */
static struct error *find_label(struct heap *heap, struct span text, uint32_t *label)
{
    size_t limit = (size_t)1 << (text.size && *text.start == '[' ? LABEL_BITS - 1 : LABEL_BITS);
    if (heap->labels.entries.count < limit)
        return intern_span(&heap->labels, text, LONGEST_NAME, label);
    if (!intern_find(&heap->labels, text.start, text.size, label))
        *label = HEAP_NO_LABEL;
    return NULL;
}

static int compare_label_texts(const void *left, const void *right)
{
    const struct span *a = &((const struct labelled *)left)->label,
                      *b = &((const struct labelled *)right)->label;
    size_t common = MIN(a->size, b->size);
    int order = common ? memcmp(a->start, b->start, common) : 0;
    return order ? order : COMPARE(a->size, b->size);
}

/* Labelled edges come first and by name, so that a search takes them in the same order wherever the
 * objects lie. */
static struct error *add_edges(struct heap *heap, struct record_lists *lists)
{
    VEC_SORT(&lists->labels, compare_label_texts);
    VEC_EACH (item, &lists->labels) {
        uint32_t label = HEAP_NO_LABEL;
        TRY(find_label(heap, item->label, &label));
        TRY(add_edge(heap, item->address, label));
    }
    VEC_SORT(&lists->labels, compare_labelled);
    VEC_EACH (address, &lists->references)
        if (!VEC_FIND(&lists->labels, &(struct labelled){.address = *address}, compare_labelled))
            TRY(add_edge(heap, *address, HEAP_NO_LABEL));
    return NULL;
}

static struct error *keep_text(struct heap *heap, struct span span, const char **text)
{
    uint32_t id = 0;
    TRY(intern_span(&heap->texts, span, LONGEST_NAME, &id));
    *text = intern_key(&heap->texts, id);
    return NULL;
}

static struct error *add_stack(struct heap *heap, const struct record_lists *lists)
{
    struct heap_frame frames[MOST_FRAMES] = {0};
    struct heap_stack stack = {.node = (uint32_t)heap->nodes.count};
    size_t count = MIN(lists->frames.count, MOST_FRAMES);
    for (size_t i = 0; i < count; i++) {
        frames[i].line = MIN(lists->frames.items[i].number, UINT32_MAX);
        TRY(keep_text(heap, lists->frames.items[i].text, &frames[i].file));
        TRY(keep_text(heap, lists->frames.items[i].method, &frames[i].method));
    }
    TRY(intern(&heap->frame_lists, frames, count * sizeof(*frames), &stack.frames));
    return VEC_PUSH(&heap->stacks, stack);
}

static struct error *add_tuples(struct heap *heap, const struct record *record,
                                const struct record_lists *lists)
{
    uint32_t node = (uint32_t)heap->nodes.count;
    if (record->source.text.size) {
        struct heap_source source = {node,
                                     .line = (uint32_t)MIN(record->source.number, UINT32_MAX)};
        TRY(keep_text(heap, record->source.text, &source.file));
        TRY(VEC_PUSH(&heap->sources, source));
    }
    if (record->limit.text.size) {
        struct heap_limit limit = {node, .value = MIN(record->limit.number, MOST_BYTES)};
        TRY(keep_text(heap, record->limit.text, &limit.name));
        TRY(VEC_PUSH(&heap->limits, limit));
    }
    return lists->frames.count ? add_stack(heap, lists) : NULL;
}

/* Ruby's own dumps have no digests, but the whole contents of most Strings. */
static struct error *add_digest(struct heap *heap, const struct record *record)
{
    uint64_t digest = record->digest;
    if (!digest && record->value.size && record->value.size == record->length)
        digest = intern_hash(record->value.start, record->value.size);
    return digest
               ? VEC_PUSH(&heap->digests, (struct heap_digest){digest, (uint32_t)heap->nodes.count})
               : NULL;
}

static struct error *add_details(struct builder *builder, const struct record *record,
                                 enum heap_type type, struct heap_node *node)
{
    struct heap *heap = builder->heap;
    if (record->file.size) {
        struct heap_site site = {.line = (uint32_t)MIN(record->line, UINT32_MAX)};
        TRY(intern_span(&heap->texts, record->file, LONGEST_NAME, &site.file));
        TRY(intern(&heap->sites, &site, sizeof(site), &node->site));
    }
    if (!builder->strings || type != HEAP_STRING || !record->value.size)
        return NULL;
    uint32_t text = 0;
    TRY(intern_span(&heap->texts, record->value, LONGEST_VALUE, &text));
    return VEC_PUSH(&heap->values, (struct heap_value){(uint32_t)heap->nodes.count,
                                                       intern_key(&heap->texts, text)});
}

static struct error *note_line(struct builder *builder, uint64_t line)
{
    uint32_t node = (uint32_t)builder->heap->nodes.count;
    if (builder->lines.count) {
        struct line_run last = builder->lines.items[builder->lines.count - 1];
        if (last.line + (node - last.node) == line)
            return NULL;
    }
    return VEC_PUSH(&builder->lines, (struct line_run){node, line});
}

struct error *builder_add(struct builder *builder, const struct record *record,
                          struct record_lists *lists, uint64_t line)
{
    struct heap *heap = builder->heap;
    enum heap_type type = type_of(record->type);
    if (SPAN_IS(record->type, "SHAPE") || SPAN_IS(record->type, "NONE"))
        return NULL;
    if (type != HEAP_ROOT && !is_address(record->address))
        return error_new("it has no valid \"address\"");
    if (record->bytes > MOST_BYTES - heap->bytes)
        return error_new("its \"memsize\" makes the heap larger than any address space");
    if (heap->nodes.count > MOST_ITEMS || heap->edges.count > MOST_ITEMS)
        return error_new("the limit is %u objects, and as many references", MOST_ITEMS);

    struct heap_node node = {.address = type == HEAP_ROOT ? 0 : record->address,
                             .bytes = record->bytes,
                             .length = (uint32_t)MIN(record->length, UINT32_MAX),
                             .first_edge = (uint32_t)heap->edges.count,
                             .site = HEAP_NONE};
    heap->bytes += node.bytes;
    TRY(find_kind(builder, record, type, &node.kind));
    TRY(add_details(builder, record, type, &node));
    TRY(add_tuples(heap, record, lists));
    if (type == HEAP_STRING)
        TRY(add_digest(heap, record));
    TRY(add_edges(heap, lists));
    /* The second word of most imemos is no class, though Ruby dumps it as one. */
    if (type != HEAP_IMEMO || SPAN_IS(record->detail, "ment") || SPAN_IS(record->detail, "fields"))
        TRY(add_edge(heap, record->class_address, HEAP_CLASS_LABEL));
    TRY(note_line(builder, line));
    return VEC_PUSH(&heap->nodes, node);
}
