/* Asks Ruby for names, through functions that neither allocate nor call a method. */
#include "values.h"

#define ANCESTOR_LIMIT 256

static uint8_t *vector_area(const struct lane *lane)
{
    return state.vectors[lane - state.lanes];
}

/* The hooks stand in the middle of functions, and Ruby's code may use any vector register. */
static void save_vectors(struct lane *lane)
{
    if (lane->vectors_saved)
        return;
    lane->vectors_saved = true;
    save_vector_registers(config.vector_mode, vector_area(lane));
}

void restore_vectors(struct lane *lane)
{
    if (!lane->vectors_saved)
        return;
    lane->vectors_saved = false;
    restore_vector_registers(config.vector_mode, vector_area(lane));
}

static bool is_module(uint64_t value)
{
    return type_of(value) == TYPE_CLASS || type_of(value) == TYPE_MODULE;
}

/* If Ruby took the lock itself, a GC could run here, with an object half made and this thread on
 * a stack that Ruby does not know. */
static struct text name_of(uint64_t module)
{
    if (!is_module(module))
        return (struct text){0};
    bool needs_lock = config.at.lock_vm && !runs_one_ractor();
    uint32_t level = 0;
    if (needs_lock)
        CALL_RUBY(void, lock_vm, (uintptr_t)&level);
    uint64_t name = CALL_RUBY(uint64_t, class_path_cached, module);
    if (needs_lock)
        CALL_RUBY(void, unlock_vm, (uintptr_t)&level);
    return text_of(name);
}

static uint64_t real_class(uint64_t class_object)
{
    bool has_real = type_of(class_object) == TYPE_CLASS || type_of(class_object) == TYPE_ICLASS;
    return has_real ? CALL_RUBY(uint64_t, class_real, class_object) : 0;
}

static uint64_t superclass_of(uint64_t class_object)
{
    return CALL_RUBY(uint64_t, class_get_superclass, class_object);
}

static uint32_t marks_for(struct text name)
{
    return !name.length ? MARK_ANONYMOUS : starts_with(name, "#<") ? MARK_NESTED : 0;
}

uint32_t name_marks(const struct event *event, uint64_t class_object)
{
    save_vectors(event->lane);
    return marks_for(name_of(real_class(class_object)));
}

struct text name_of_receiver(struct lane *lane, uint64_t value)
{
    save_vectors(lane);
    if (!type_of(value))
        return (struct text){0};
    return name_of(is_module(value) ? value : real_class(WORD(value + OBJECT_CLASS)));
}

static void describe_class(uint64_t class_object, struct description *description)
{
    struct text *name = &description->texts[RING_CLASS];
    class_object = real_class(class_object);
    if (!class_object)
        return;
    *name = name_of(class_object);
    description->marks |= marks_for(*name);
    if (!name->length)
        description->definition.flags |= RING_IS_ANONYMOUS;
    for (int steps = 0; !name->length && class_object && steps < ANCESTOR_LIMIT; steps++) {
        class_object = real_class(superclass_of(class_object));
        *name = name_of(class_object);
    }
}

static uint32_t line_of(uint64_t iseq, uint64_t pc)
{
    uint64_t body = WORD(iseq + ISEQ_BODY), words = AT(uint32_t, body + BODY_WORDS);
    uint64_t position = ((pc & ~(uint64_t)PC_IS_INNERMOST) - WORD(body + BODY_CODE)) / 8;
    uint32_t line = 0;
    /* A JIT may not have written pc yet, which then belongs to some other code. */
    if (position <= words) {
        bool at_instruction = config.layout.pc_lags && pc & PC_IS_INNERMOST && position < words;
        line = CALL_RUBY(uint32_t, iseq_line_no, iseq, position - (position && !at_instruction));
    }
    return line ? line : (uint32_t)(CALL_RUBY(uint64_t, iseq_first_lineno, iseq) >> 1);
}

/* False if the frame has no code of its own. */
static bool describe_location(struct key key, uint64_t frame, struct description *description)
{
    if (!has_iseq(frame))
        return false;
    description->texts[RING_FILE] = text_of(CALL_RUBY(uint64_t, iseq_path, key.iseq));
    description->definition.line = line_of(key.iseq, key.pc);
    return true;
}

static void start_description(const struct event *event, struct description *description)
{
    save_vectors(event->lane);
    description->definition = (struct ring_definition){0};
    description->marks = 0;
    description->is_old = false;
    for (size_t i = 0; i < RING_TEXTS; i++)
        description->texts[i].length = 0;
}

void describe_line(const struct event *event, struct key key, uint64_t frame,
                   struct description *description)
{
    start_description(event, description);
    if (frame && (!describe_location(key, frame, description) ||
                  starts_with(description->texts[RING_FILE], BUILT_IN_FILE_PREFIX)))
        description->marks = MARK_SKIP;
}

void describe_object(const struct event *event, struct key key, uint64_t frame,
                     struct description *description)
{
    describe_line(event, key, frame, description);
    if (description->marks & MARK_SKIP)
        return;
    uint64_t class_object = class_of_tag(key.tag), type = key.tag >> TAG_TYPE_SHIFT;
    uint64_t size = key.tag << (64 - TAG_TYPE_SHIFT) >> (64 - TAG_TYPE_SHIFT + TAG_SLOT_SHIFT);
    if (type == TYPE_IMEMO)
        type |= class_object;
    else if (type != TYPE_ICLASS)
        describe_class(class_object, description);
    if (type == TYPE_CLASS || type == TYPE_MODULE || type == IMEMO_ISEQ)
        description->marks |= MARK_CODE;
    description->definition.type = (uint16_t)type;
    description->definition.slot_size = (uint16_t)(size ? size : SMALLEST_SLOT);
}

/* A singleton method of a class or module is found on the receiver or one of its superclasses. */
static void describe_owner(uint64_t owner, uint64_t receiver, struct description *description)
{
    if (type_of(owner) != TYPE_CLASS || !(WORD(owner) & config.layout.singleton_flag)) {
        description->texts[RING_CLASS] = name_of(owner);
        return;
    }
    description->definition.flags |= RING_IS_SINGLETON;
    for (int steps = 0; is_module(receiver) && steps < ANCESTOR_LIMIT; steps++) {
        if (WORD(receiver + OBJECT_CLASS) == owner) {
            description->texts[RING_CLASS] = name_of(receiver);
            return;
        }
        receiver = real_class(superclass_of(receiver));
    }
}

/* From 3.4, the code of an eval is labelled by what it runs in. */
static uint64_t labelling_iseq(uint64_t iseq)
{
    if (!config.at.body_parent ||
        AT(uint32_t, WORD(iseq + ISEQ_BODY) + BODY_KIND) != ISEQ_KIND_EVAL)
        return iseq;
    for (int steps = 0; steps < ANCESTOR_LIMIT; steps++) {
        uint64_t body = WORD(iseq + ISEQ_BODY), parent = WORD(body + config.at.body_parent);
        uint32_t kind = AT(uint32_t, body + BODY_KIND);
        if (kind < ISEQ_KIND_RESCUE || kind > ISEQ_KIND_EVAL || type_of(parent) != TYPE_IMEMO)
            break;
        iseq = parent;
    }
    return iseq;
}

void describe_frame(const struct event *event, struct key key, uint64_t frame, uint64_t method,
                    struct description *description)
{
    start_description(event, description);
    description->definition.flags = RING_IS_FRAME;
    struct text *label = &description->texts[RING_LABEL];
    if (!key.iseq) {
        description->definition.flags |= RING_IS_C_METHOD;
        /* With several Ractors this takes the VM's lock, and another could start a GC meanwhile. */
        if (event->exclusive)
            *label = text_of(CALL_RUBY(uint64_t, id2str, key.pc));
    } else if (describe_location(key, frame, description)) {
        *label = text_of(CALL_RUBY(uint64_t, iseq_label, labelling_iseq(key.iseq)));
    } else {
        description->marks = MARK_SKIP;
        return;
    }
    uint64_t owner = method ? WORD(method + METHOD_OWNER) : 0;
    if (method)
        describe_owner(owner, WORD(frame + FRAME_SELF), description);
    description->is_old =
        (!key.iseq || is_old(key.iseq)) &&
        (!method || (is_old(owner) && !marks_for(description->texts[RING_CLASS])));
}
