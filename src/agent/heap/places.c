/* Where compiled code was written, and where a Thread or Fiber started and is now. */
#include "agent.h"

static bool is_imemo(uint64_t value, unsigned kind)
{
    return is_object(value) && (word_at(value) & IMEMO_MASK) == kind;
}

/* Code that is still being compiled or loaded has no file yet. */
static struct text file_of(uint64_t iseq)
{
    uint64_t body = word_at(iseq + ISEQ_BODY);
    struct text file = {0};
    if (body && is_object(word_at(body + BODY_PATH)))
        file = text_of(VM(rb_iseq_path, iseq));
    file.size = file.size < HEAP_PATH_LIMIT ? file.size : HEAP_PATH_LIMIT;
    return file;
}

static uint64_t first_line_of(uint64_t iseq)
{
    int64_t line = (int64_t)VM(rb_iseq_first_lineno, iseq) >> 1;
    return line < 0 ? 0 : (uint64_t)line;
}

static void put_source(uint64_t iseq)
{
    struct text file = file_of(iseq);
    if (file.size)
        put_record(RECORD_SOURCE, 0, &(uint64_t){first_line_of(iseq)}, file);
}

static uint64_t flags_of(uint64_t frame)
{
    return word_at(word_at(frame + FRAME_ENVIRONMENT));
}

/* 0 unless the frame runs Ruby code. */
static uint64_t iseq_of(uint64_t frame)
{
    uint64_t iseq = word_at(frame + FRAME_ISEQ);
    bool runs_ruby = word_at(frame + FRAME_PC) && !(flags_of(frame) & FRAME_IS_C) &&
                     is_imemo(iseq, IMEMO_ISEQ) && file_of(iseq).size;
    return runs_ruby ? iseq : 0;
}

static uint64_t line_of(uint64_t frame, uint64_t iseq)
{
    uint64_t body = word_at(iseq + ISEQ_BODY);
    uint64_t position = (word_at(frame + FRAME_PC) - word_at(body + BODY_CODE)) / 8;
    /* A JIT may not have written pc yet, which then belongs to some other code. */
    int32_t line = position <= (uint32_t)word_at(body + BODY_WORDS)
                       ? (int32_t)VM(rb_iseq_line_no, iseq, position - (position > 0))
                       : 0;
    return line > 0 ? (uint64_t)line : first_line_of(iseq);
}

/* Null bytes unless the frame is that of a method written in C. */
static struct text c_method_of(uint64_t frame)
{
    if ((flags_of(frame) & FRAME_KIND_MASK) != FRAME_KIND_CFUNC)
        return (struct text){0};
    uint64_t method = word_at(word_at(frame + FRAME_ENVIRONMENT) + (uint64_t)ENVIRONMENT_METHOD);
    if (!is_imemo(method, IMEMO_METHOD_ENTRY))
        return (struct text){0};
    return id_text(word_at(word_at(method + METHOD_DEFINITION) + DEFINITION_ORIGINAL_ID));
}

static void put_frame(uint64_t frame, struct text method)
{
    char text[HEAP_NAME_LIMIT + HEAP_PATH_LIMIT];
    uint64_t iseq = iseq_of(frame);
    struct text file = file_of(iseq);
    size_t size = method.size < HEAP_NAME_LIMIT ? method.size : HEAP_NAME_LIMIT;
    copy_bytes(text, method.bytes, size);
    copy_bytes(text + size, file.bytes, file.size);
    put_record(RECORD_FRAME, (unsigned)size, &(uint64_t){line_of(frame, iseq)},
               (struct text){text, size + file.size});
}

/* As in a backtrace, the C method in which it waits has the place of its caller. */
static void put_stack(uint64_t context)
{
    uint64_t bottom = word_at(context + CONTEXT_STACK), top = word_at(context + CONTEXT_FRAME);
    uint64_t end = bottom + word_at(context + CONTEXT_STACK_WORDS) * 8;
    if (!bottom || top < bottom || top >= end || (end - top) % config.frame_size)
        return;
    for (uint64_t frame = end; frame > top;) {
        frame -= config.frame_size;
        if (iseq_of(frame)) {
            put_source(iseq_of(frame));
            break;
        }
    }
    struct text c_method = c_method_of(top);
    for (uint64_t frame = top, count = 1; frame < end && count < HEAP_FRAME_LIMIT;
         frame += config.frame_size) {
        if (!iseq_of(frame))
            continue;
        if (count++ == 1 && c_method.bytes)
            put_frame(frame, c_method);
        put_frame(frame, text_of(VM(rb_iseq_label, iseq_of(frame))));
    }
}

void put_places(uint64_t object)
{
    if (is_imemo(object, IMEMO_ISEQ))
        put_source(object);
    uint64_t context = type_of(object) == TYPE_DATA ? context_in(object) : 0;
    if (context)
        put_stack(context);
}
