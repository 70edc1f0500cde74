/* Recognises a request by Rack's contract, and so under any server: a method named `call`, or a
 * block, is running with one argument, which is a Hash that has a request's method and path.
 *
 * This runs in the allocator. A GC could have run there, so every value on the VM's stack is valid.
 */
#include "../sites/values.h"
#include "agent.h"

#define KEYS_SEARCHED 512

#define IS_TEXT(text, literal) ((text).length == sizeof(literal) - 1 && starts_with(text, literal))

static bool read_env(uint64_t env, struct rack_call *call)
{
    struct ruby_entries each = ruby_hash_entries(&config.layout, env);
    each.left = each.left < KEYS_SEARCHED ? each.left : KEYS_SEARCHED;
    bool has_path = false;
    while (ruby_next_entry(&each)) {
        struct text key = text_of(each.key);
        struct text *field = IS_TEXT(key, "REQUEST_METHOD") ? &call->method
                             : IS_TEXT(key, "PATH_INFO")    ? &call->path_info
                             : IS_TEXT(key, "SCRIPT_NAME")  ? &call->script_name
                                                            : NULL;
        if (field)
            *field = text_of(each.value);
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
 * block's at once. For a block given to define_method, either may hold, depending on the Ruby. */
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
