/* Recognises the call with which a request or job begins, under any server or runner.
 *
 * This runs in the allocator. A GC could have run there, so every value on the VM's stack is valid.
 */
#include "../sites/values.h"
#include "agent.h"

#define KEYS_SEARCHED 512
#define METHOD_BYTES 24

#define IS_TEXT(text, literal) ((text).length == sizeof(literal) - 1 && starts_with(text, literal))

static bool ends_with(struct text text, const char *end, uint64_t length)
{
    return text.length >= length &&
           starts_with((struct text){text.bytes + text.length - length, length}, end);
}

#define ENDS_WITH(text, literal) ends_with(text, literal, sizeof(literal) - 1)

static bool contains(struct text text, const char *part)
{
    for (uint64_t i = 0; i < text.length; i++)
        if (starts_with((struct text){text.bytes + i, text.length - i}, part))
            return true;
    return false;
}

static bool read_env(uint64_t env, struct entry *call)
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

/* A frame's arguments start where its caller's stack ends: a method's after the receiver, and a
 * block's at once. For a block given to define_method, either may hold, depending on the Ruby. */
static bool has_env(uint64_t body, struct entry *entry)
{
    if (!AT(uint32_t, body + BODY_PARAMETERS) || AT(uint32_t, body + BODY_REQUIRED_PARAMETERS) > 1)
        return false;
    uint64_t first = entry->arguments, flags = WORD(WORD(entry->frame + FRAME_ENVIRONMENT));
    uint64_t last = flags & (ENVIRONMENT_IS_LOCAL | FRAME_IS_METHOD_BODY) ? first + 8 : first;
    for (uint64_t at = flags & ENVIRONMENT_IS_LOCAL ? last : first; at <= last; at += 8) {
        entry->env_at = at;
        entry->method.length = entry->script_name.length = entry->path_info.length = 0;
        if (type_of(WORD(at)) == TYPE_HASH && read_env(WORD(at), entry))
            return true;
    }
    return false;
}

static struct text path_of(uint64_t body)
{
    uint64_t path = WORD(body + BODY_PATH);
    if (type_of(path) != TYPE_ARRAY)
        return text_of(path);
    struct ruby_contents paths = ruby_array_contents(&config.layout, path, &WORD(path));
    return paths.length ? text_of(WORD(paths.address)) : (struct text){0};
}

/* In a library, `perform` is mostly that of a runner's wrapper, such as Resque::Job's, or has
 * nothing to do with jobs. There the file must be named as a job's is, or be Delayed Job's for
 * `delay`. */
static bool is_job(struct text path)
{
    bool is_library =
        contains(path, "/gems/") || contains(path, "/vendor_ruby/") || contains(path, "/lib/ruby/");
    return !is_library || ENDS_WITH(path, "_job.rb") || ENDS_WITH(path, "_worker.rb") ||
           contains(path, "/app/workers/") || contains(path, "delayed/performable_");
}

static bool is_entry_method(uint64_t body, struct entry *entry)
{
    struct text label = text_of(WORD(body + BODY_LABEL));
    bool is_instance = type_of(WORD(entry->frame + FRAME_SELF)) == TYPE_OBJECT;
    if (IS_TEXT(label, "call"))
        return has_env(body, entry);
    entry->kind = RUN_JOB;
    if (IS_TEXT(label, "perform"))
        return is_job(path_of(body));
    if (IS_TEXT(label, "perform_now"))
        return is_instance && contains(path_of(body), "active_job/");
    entry->kind = RUN_TASK;
    if (IS_TEXT(label, "execute"))
        return is_instance && ENDS_WITH(path_of(body), "rake/task.rb");
    entry->kind = RUN_ACTION;
    if (!IS_TEXT(label, "dispatch") || !ENDS_WITH(path_of(body), "action_controller/metal.rb"))
        return false;
    entry->action = text_of(WORD(entry->arguments + 8));
    return true;
}

/* By Rack's contract, a method named `call`, or a block, has one argument: a Hash with a request's
 * method and path. */
static bool is_entry(struct entry *entry, unsigned kinds)
{
    uint64_t iseq = WORD(entry->frame + FRAME_ISEQ);
    uint64_t body = (WORD(iseq) & IMEMO_MASK) == IMEMO_ISEQ ? WORD(iseq + ISEQ_BODY) : 0;
    uint32_t kind = body ? AT(uint32_t, body + BODY_KIND) : 0;
    entry->kind = RUN_REQUEST;
    if (kind == ISEQ_KIND_BLOCK)
        return kinds & KIND_BIT(RUN_REQUEST) && has_env(body, entry);
    return kind == ISEQ_KIND_METHOD && is_entry_method(body, entry) &&
           kinds & KIND_BIT(entry->kind);
}

/* The search goes outwards, and ends at a frame that was there the last time too. */
bool find_entry(struct search_memo *memo, uint64_t context, unsigned kinds, struct entry *found)
{
    uint64_t size = config.at.frame_size, end = frames_end(context);
    uint64_t frame = WORD(context + CONTEXT_FRAME), values = WORD(context + CONTEXT_STACK);
    uint64_t values_end = WORD(frame + FRAME_STACK_POINTER);
    uint32_t depth = (uint32_t)(end - frame) / (uint32_t)size;
    uint32_t known = memo->context == context && memo->kinds == kinds ? memo->depth : 0;
    memo->kinds = kinds;
    memo->context = context;
    memo->depth = depth = depth < SEARCHED_FRAMES ? depth : SEARCHED_FRAMES;

    found->frame = 0;
    for (frame = end - depth * size; depth-- > 1; frame += size) {
        uint64_t first = WORD(frame + size + FRAME_STACK_POINTER);
        uint32_t hash = 0;
        if (runs_ruby_code(frame) && first >= values && first + 16 <= values_end)
            hash = (uint32_t)((((WORD(frame + FRAME_ISEQ) + first) * HASH_FACTOR) ^
                               WORD(first + 8) ^ WORD(frame + FRAME_SELF) << 8) *
                                  HASH_FACTOR >>
                              32);
        if (hash && depth < known && memo->frames[depth] == hash)
            break;
        memo->frames[depth] = hash;
        struct entry entry;
        entry.frame = frame;
        entry.arguments = first;
        if (hash && is_entry(&entry, kinds) &&
            (entry.kind != RUN_TASK || !found->frame || found->kind == RUN_TASK))
            *found = entry;
    }
    if (found->frame)
        memo->depth = 0;
    return found->frame;
}

static uint16_t append(char *line, uint16_t length, struct text text, uint16_t limit, char stop)
{
    for (uint64_t i = 0; i < text.length && length < limit && text.bytes[i] != stop; i++)
        line[length++] = text.bytes[i];
    return length;
}

uint16_t write_request_line(const struct entry *entry, char *line)
{
    uint16_t length = append(line, 0, entry->method, METHOD_BYTES, ' ');
    line[length++] = ' ';
    /* A careless server may have left the query string in the path. */
    length = append(line, length, entry->script_name, REQUEST_LINE_BYTES, '?');
    return append(line, length, entry->path_info, REQUEST_LINE_BYTES, '?');
}
