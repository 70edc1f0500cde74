/* The exchange with memattach, which traces the copy: it reads the records and handles faults. */
#include "agent.h"

AGENT_STATE(state);

void send_batch(void)
{
    hit_breakpoint();
    batch.used = 0;
    state.references = NULL;
}

void finish(enum heap_progress progress)
{
    batch.progress = progress;
    for (;;)
        send_batch();
}

/* Reading `bytes` may fault, so the record counts only once it is whole. */
void put_record(enum heap_record_kind kind, unsigned detail, const uint64_t *address,
                struct text bytes)
{
    size_t limit = kind == RECORD_TEXT && detail == TEXT_VALUE ? HEAP_VALUE_LIMIT
                   : kind >= RECORD_SOURCE                     ? HEAP_NAME_LIMIT + HEAP_PATH_LIMIT
                                                               : HEAP_NAME_LIMIT;
    size_t count = bytes.size < limit ? bytes.size : limit, size = count + (address ? 8 : 0);
    size_t words = 1 + (size + 7) / 8;
    if (batch.used + words > HEAP_BATCH_WORDS)
        send_batch();

    uint64_t *end = &batch.words[batch.used];
    *(struct heap_record *)end++ =
        (struct heap_record){(uint16_t)kind, (uint16_t)detail, (uint32_t)size};
    if (address)
        *end++ = *address;
    copy_bytes((char *)end, bytes.bytes, count);
    batch.used += (uint32_t)words;
    state.references = NULL;
}

void put_reference(uint64_t address)
{
    if (batch.used + 2 > HEAP_BATCH_WORDS)
        send_batch();
    if (!state.references) {
        state.references = (struct heap_record *)&batch.words[batch.used++];
        *state.references = (struct heap_record){.kind = RECORD_REFERENCES};
    }
    batch.words[batch.used++] = address;
    state.references->size += 8;
}

__attribute__((noinline)) bool attempt(void (*step)(uint64_t), uint64_t argument)
{
    void *place[5], **outer = state.step;
    if (__builtin_setjmp(place)) {
        state.step = outer;
        return false;
    }
    state.step = place;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    step(argument);
    state.step = outer;
    return true;
}

void give_up_step(void)
{
    if (!state.step)
        finish(HEAP_FAILED);
    __builtin_longjmp(state.step, 1);
}
