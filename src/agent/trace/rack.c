/* Knows a request by Rack's contract, and so under any server: a method named `call`, or a block,
 * is running with one argument, which is a Hash that has a request's method and path.
 *
 * This runs where an object is born. A GC could have run there, so all that is on the VM's stack is
 * a sound value. */
#include "../objects/values.h"
#include "agent.h"

#define KEYS_SEARCHED 512

/* vm_core.h, internal/hash.h and include/ruby/st.h. */
enum {
    FRAME_IS_METHOD_BODY = 0x40, /* VM_FRAME_FLAG_BMETHOD */
    BODY_PARAMETERS = 20,
    BODY_REQUIRED_PARAMETERS = 24,
    ISEQ_KIND_METHOD = 1,
    ISEQ_KIND_BLOCK = 2,
    HASH_TABLE_POINTER = 16, /* through 3.2; from 3.3 either kind of table is in the slot */
    HASH_LARGE_TABLE = 24,
    HASH_SMALL_TABLE = 32,
    HASH_IS_LARGE = 0x8000,
    HASH_SMALL_BOUND_SHIFT = 20,
    HASH_SMALL_BOUND_MASK = 0xf,
    TABLE_START = 32,
    TABLE_BOUND = 40,
    TABLE_ENTRIES = 48,
};

/* Each entry ends with its key and its value. One of three words starts with the key's hash, which
 * is all ones once it is deleted. */
struct entries {
    const uint64_t *words;
    uint64_t count, width;
};

static struct entries entries_of(uint64_t hash)
{
    unsigned series = config.layout.series;
    bool is_large = series < 26 || WORD(hash) & HASH_IS_LARGE;
    uint64_t table = series < 33 ? WORD(hash + HASH_TABLE_POINTER)
                                 : hash + (is_large ? HASH_LARGE_TABLE : HASH_SMALL_TABLE);
    if (!table)
        return (struct entries){0};
    if (!is_large)
        return (struct entries){&WORD(table),
                                WORD(hash) >> HASH_SMALL_BOUND_SHIFT & HASH_SMALL_BOUND_MASK,
                                series == 26 ? 3 : 2};
    uint64_t start = WORD(table + TABLE_START), count = WORD(table + TABLE_BOUND) - start;
    return (struct entries){&WORD(WORD(table + TABLE_ENTRIES)) + 3 * start,
                            count < KEYS_SEARCHED ? count : KEYS_SEARCHED, 3};
}

#define IS_TEXT(text, literal) ((text).length == sizeof(literal) - 1 && starts_with(text, literal))

static bool read_env(uint64_t env, struct rack_call *call)
{
    struct entries entries = entries_of(env);
    bool has_path = false;
    for (const uint64_t *entry = entries.words; entries.count--; entry += entries.width) {
        if (entries.width == 3 && entry[0] == UINT64_MAX)
            continue;
        struct text key = text_of(entry[entries.width - 2]);
        struct text *field = IS_TEXT(key, "REQUEST_METHOD") ? &call->method
                             : IS_TEXT(key, "PATH_INFO")    ? &call->path_info
                             : IS_TEXT(key, "SCRIPT_NAME")  ? &call->script_name
                                                            : NULL;
        if (field)
            *field = text_of(entry[entries.width - 1]);
        has_path |= field && field != &call->method;
    }
    return has_path && call->method.length;
}

static bool takes_env(uint64_t iseq)
{
    uint64_t body = (WORD(iseq) & IMEMO_MASK) == IMEMO_ISEQ ? WORD(iseq + ISEQ_BODY) : 0;
    if (!body || !AT(uint32_t, body + BODY_PARAMETERS) ||
        AT(uint32_t, body + BODY_REQUIRED_PARAMETERS) > 1)
        return false;
    if (AT(uint32_t, body + BODY_KIND) != ISEQ_KIND_METHOD)
        return AT(uint32_t, body + BODY_KIND) == ISEQ_KIND_BLOCK;
    struct text label = text_of(CALL_RUBY(uint64_t, iseq_label, iseq));
    return IS_TEXT(label, "call");
}

/* A frame's arguments start where its caller's stack ends: a method's after the receiver, and a
 * block's at once. One that is the body of a method has it either way, by the version of Ruby. */
static bool is_rack_call(uint64_t frame, uint64_t first, struct rack_call *found)
{
    uint64_t iseq = WORD(frame + FRAME_ISEQ), flags = WORD(WORD(frame + FRAME_ENVIRONMENT));
    uint64_t last = flags & (ENVIRONMENT_IS_LOCAL | FRAME_IS_METHOD_BODY) ? first + 8 : first;
    for (uint64_t at = flags & ENVIRONMENT_IS_LOCAL ? last : first; at <= last; at += 8) {
        struct rack_call call = {.frame = frame, .env_at = at};
        if (type_of(WORD(at)) == TYPE_HASH && takes_env(iseq) && read_env(WORD(at), &call)) {
            *found = call;
            return true;
        }
    }
    return false;
}

/* The search goes outwards, and ends at a frame that was there the last time too. */
bool find_rack_call(struct thread_track *thread, uint64_t context, struct rack_call *call)
{
    uint64_t size = config.at.frame_size, end = frames_end(context);
    uint64_t frame = WORD(context + CONTEXT_FRAME), values = WORD(context + CONTEXT_STACK);
    uint64_t values_end = WORD(frame + FRAME_STACK_POINTER);
    uint32_t depth = (uint32_t)(end - frame) / (uint32_t)size, known = thread->searched_depth;
    thread->searched_depth = depth = depth < SEARCHED_FRAMES ? depth : SEARCHED_FRAMES;

    bool found = false;
    for (frame = end - depth * size; depth-- > 1; frame += size) {
        uint64_t first = WORD(frame + size + FRAME_STACK_POINTER), hash = 0;
        if (runs_ruby_code(frame) && first >= values && first + 16 <= values_end)
            hash = ((WORD(frame + FRAME_ISEQ) + first) * HASH_FACTOR) ^ WORD(first + 8);
        if (hash && depth < known && thread->searched[depth] == hash)
            break;
        thread->searched[depth] = hash;
        found |= hash && is_rack_call(frame, first, call);
    }
    return found;
}
