/* Labels references with the name of the variable, constant, key or member that holds them. Nothing
 * here calls a Ruby method or allocates an object. */
#include "agent.h"

enum {
    ST_CONTINUE = 0,
    CONTEXT_SEARCH_BYTES = 96,
    FIBER_BYTES = 2048,
    STORAGE_AFTER_LOCALS = 24,  /* in rb_execution_context_t */
    NAMELESS_ID_LIMIT = 100000, /* the search ends after this many in a row */
    LOWEST_ADDRESS = 0x10000,
};

/* id_table.c */
struct id_table {
    int capacity, count, used;
    struct {
        uint32_t serial, collision;
        uint64_t value;
    } * items;
};

static void label(enum heap_label kind, struct text name, uint64_t value)
{
    if (name.bytes)
        put_record(RECORD_LABEL, kind, &value, name);
}

static bool is_symbol(uint64_t value)
{
    return (uint8_t)value == STATIC_SYMBOL || type_of(value) == TYPE_SYMBOL;
}

/* rb_hash_foreach would look keys up again, and so call their `eql?`. */
static void label_pairs(uint64_t hash, enum heap_label kind)
{
    for (struct ruby_entries each = ruby_hash_entries(&config.layout, hash);
         ruby_next_entry(&each);)
        if (is_object(each.value) && is_symbol(each.key) && visit(each.value))
            label(kind, text_of(VM(rb_sym2str, each.key)), each.value);
}

static int label_variable(uint64_t id, uint64_t value, uint64_t holder)
{
    if (value & FIXNUM_FLAG)
        note_if_limit(holder, id_text(id), value >> 1);
    struct text name = is_object(value) ? id_text(id) : (struct text){0};
    if (name.bytes && name.size && name.bytes[0] == '@' && visit(value))
        label(LABEL_VARIABLE, name, value);
    else if (text_is(name, "locals") && type_of(value) == TYPE_HASH &&
             type_of(holder) == TYPE_DATA && text_is(struct_name(holder), "VM/thread"))
        label_pairs(value, LABEL_THREAD_VARIABLE);
    return ST_CONTINUE;
}

static void label_constants(uint64_t module)
{
    uint64_t table = VM(rb_mod_const_at, module, 0);
    for (struct ruby_entries each = ruby_table_entries(table); ruby_next_entry(&each);) {
        uint64_t value = word_at(each.value + CONSTANT_VALUE);
        if (is_visited(value))
            label(LABEL_CONSTANT, id_text(each.key), value);
    }
}

/* rb_struct_members would store what it finds in a subclass. */
static void label_members(uint64_t object)
{
    uint64_t class = word_at(object + OBJECT_CLASS), members = 0;
    for (; is_object(class) && type_of(members) != TYPE_ARRAY;
         class = VM(rb_class_get_superclass, class))
        if (type_of(class) == TYPE_CLASS)
            members = VM(rb_attr_get, class, state.members_id);

    if (type_of(members) != TYPE_ARRAY)
        return;
    struct ruby_contents names = items_of(members);
    for (uint64_t i = 0; i < names.length; i++) {
        uint64_t value = VM(rb_struct_aref, object, i << 1 | 1);
        if (is_visited(value))
            label(LABEL_MEMBER, text_of(VM(rb_sym2str, word_at(names.address + i * 8))), value);
    }
}

static void label_locals(uint64_t env)
{
    uint64_t iseq = word_at(env + ENV_ISEQ), locals = word_at(env + ENV_LOCALS);
    uint64_t names = iseq ? word_at(word_at(iseq + ISEQ_BODY) + config.layout.body_local_names) : 0;
    uint64_t end = word_at(env + ENV_POINTER) - ENV_DATA_WORDS * 8UL;
    for (uint64_t at = 0; names && locals + at < end; at += 8)
        if (is_visited(word_at(locals + at)))
            label(LABEL_LOCAL, id_text(word_at(names + at)), word_at(locals + at));
}

static void label_fiber_local(uint64_t id, uint64_t value)
{
    if (is_object(value) && visit(value))
        label(LABEL_FIBER_LOCAL, id_text(id), value);
}

static void label_fiber_locals(uint64_t context)
{
    uint64_t table = state.locals_in_context ? word_at(context + state.locals_in_context) : 0;
    if (!config.layout.fiber_locals_by_id) {
        for (struct ruby_entries each = ruby_table_entries(table); ruby_next_entry(&each);)
            label_fiber_local(each.key, each.value);
        return;
    }
    const struct id_table *ids = pointer_to(table);
    for (int i = 0; ids && i < ids->capacity; i++)
        if (ids->items[i].serial)
            label_fiber_local((uint64_t)ids->items[i].serial << ID_SCOPE_SHIFT,
                              ids->items[i].value);
}

/* Before Fiber[] came, this field was a pointer to no object. */
static void label_fiber_storage(uint64_t context)
{
    uint64_t field = context + state.locals_in_context + STORAGE_AFTER_LOCALS;
    if (state.locals_in_context && is_visited(word_at(field)) &&
        type_of(word_at(field)) == TYPE_HASH)
        label_pairs(word_at(field), LABEL_FIBER_STORAGE);
}

static void label_data(uint64_t object)
{
    struct text name = struct_name(object);
    uint64_t data = word_at(object + DATA_POINTER);
    if (!data)
        return;
    if (text_is(name, "proc") || text_is(name, "binding")) {
        if ((uint32_t)word_at(data + BLOCK_KIND) == BLOCK_KIND_ISEQ &&
            is_visited(word_at(data + BLOCK_SELF)))
            label(LABEL_VARIABLE, text_from("self"), word_at(data + BLOCK_SELF));
    } else if (context_in(object)) {
        label_fiber_locals(context_in(object));
        label_fiber_storage(context_in(object));
    }
}

void put_labels(uint64_t object)
{
    unsigned type = type_of(object);
    if (type == TYPE_IMEMO && (word_at(object) & IMEMO_MASK) == TYPE_IMEMO)
        label_locals(object);
    if (type == TYPE_IMEMO || type == TYPE_ICLASS)
        return;

    if (type == TYPE_CLASS || type == TYPE_MODULE)
        label_constants(object);
    VM(rb_ivar_foreach, object, (uintptr_t)label_variable, object);
    if (type == TYPE_HASH)
        label_pairs(object, LABEL_KEY);
    else if (type == TYPE_STRUCT)
        label_members(object);
    else if (type == TYPE_DATA)
        label_data(object);
}

/* In rb_execution_context_t the thread follows the fiber, which contains the context. The table of
 * fiber-locals is the next pointer, perhaps after some serial numbers. */
static void find_context_offsets(void)
{
    uint64_t thread = word_at(state.main_thread + DATA_POINTER);
    uint64_t context = context_of(state.main_thread), at = CONTEXT_FRAME;
    while (word_at(context + at) != thread)
        if ((at += 8) > CONTEXT_SEARCH_BYTES)
            return;
    uint64_t offset = context - word_at(context + at - 8);
    state.context_in_fiber = offset < FIBER_BYTES ? offset : 0;
    do
        at += 8;
    while (word_at(context + at) && word_at(context + at) < LOWEST_ADDRESS);
    state.locals_in_context = at;
}

void prepare_labels(void)
{
    state.members_id = VM(rb_intern, (uintptr_t) "__members__");
    find_context_offsets();
    /* If malloc is locked in this copy, it is better to find out before anything is written. */
    VM(rb_mod_const_at, word_at(state.main_thread + OBJECT_CLASS), 0);
}

/* The getters of Ruby's punctuation variables compute something, and these few warn or open files.
 */
static bool is_plain_global(struct text name)
{
    int first = name.bytes && name.size > 1 && name.bytes[0] == '$' ? name.bytes[1] : 0;
    bool is_word = first < 0 || first == '_' || ((first | 0x20) >= 'a' && (first | 0x20) <= 'z');
    return is_word && !text_is(name, "$_") && !text_is(name, "$FILENAME") &&
           !text_is(name, "$KCODE") && !text_is(name, "$IGNORECASE") && !text_is(name, "$SAFE");
}

static void put_global(uint64_t id)
{
    struct text name = id_text(id);
    int raised = 0;
    uint64_t value =
        VM(rb_protect, config.functions.rb_gv_get, (uintptr_t)name.bytes, (uintptr_t)&raised);
    if (raised || !is_visited(value))
        return;
    put_record(RECORD_ROOT, 0, NULL, text_from("global_variables"));
    put_reference(value);
    label(LABEL_VARIABLE, name, value);
}

/* The VM's own list of globals would be a new Array, and allocating could wait for another Ractor.
 * So this tries every ID. A getter that faults is not that of a plain variable. */
void put_globals(uint64_t unused)
{
    *(uint64_t *)pointer_to(VM(rb_ruby_verbose_ptr, unused)) = 0;
    for (uint64_t serial = 1, last_named = 0; serial < last_named + NAMELESS_ID_LIMIT; serial++) {
        struct text name = id_text(serial << ID_SCOPE_SHIFT);
        last_named = name.bytes ? serial : last_named;
        if (is_plain_global(name))
            attempt(put_global, serial << ID_SCOPE_SHIFT);
    }
}
