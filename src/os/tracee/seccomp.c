#include "memattach/os/tracee/seccomp.h"
#include "memattach/base/scope.h"
#include "trial.h"
#include "wait.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/ptrace.h>

struct error *seccomp_read(const struct tracee *tracee, const struct thread *thread,
                           struct seccomp_filters *filters)
{
    struct proc_status status;
    TRY(proc_read_status(thread->id, &status));
    *filters = (struct seccomp_filters){.count = status.seccomp_filters};
    if (status.seccomp_mode == SECCOMP_MODE_STRICT)
        return error_new("it runs in seccomp's strict mode, where mmap would kill it");
    if (status.seccomp_mode != SECCOMP_MODE_FILTER)
        return NULL;
    TRY(seccomp_read_programs(thread, filters));
    if (tracee && trial_covers(tracee, filters->count))
        filters->trial = tracee->trial;
    else
        filters->doubt =
            tracee && tracee->doubt ? tracee->doubt->message : "it has just added a filter";
    return NULL;
}

struct error *seccomp_read_programs(const struct thread *thread, struct seccomp_filters *filters)
{
    for (uint64_t index = 0;; index++) {
        long length = trace(PTRACE_SECCOMP_GET_FILTER, thread->id, index, 0);
        if (length <= 0) {
            filters->unreadable = errno != ENOENT || !index;
            break;
        }
        TRY(VEC_PUSH(&filters->programs, (struct seccomp_program){0}));
        struct seccomp_program *program = &filters->programs.items[index];
        program->count = (size_t)length;
        TRY(VEC_RESERVE(program, program->count));
        if (trace(PTRACE_SECCOMP_GET_FILTER, thread->id, index, (uintptr_t)program->items) < 0)
            return error_system("cannot read its seccomp filter");
    }
    return NULL;
}

void seccomp_deinit(struct seccomp_filters *filters)
{
    VEC_EACH (program, &filters->programs)
        vec_deinit(program);
    vec_deinit(&filters->programs);
}

struct error *seccomp_require_known(const struct seccomp_filters *filters, const char *calls)
{
    if (!filters->unreadable || filters->trial)
        return NULL;
    return error_new("it has a seccomp filter that memattach cannot read, or test on itself: %s. A "
                     "filter that forbids %s could kill it. Run memattach on the host as root, "
                     "where it reads the filter, or pass --allow-seccomp if the filter allows "
                     "that, as Docker's default does",
                     filters->doubt, calls);
}

static uint32_t calculate(unsigned operation, uint32_t left, uint32_t right)
{
    switch (operation) {
    case BPF_ADD:
        return left + right;
    case BPF_SUB:
        return left - right;
    case BPF_MUL:
        return left * right;
    case BPF_DIV:
        return left / right;
    case BPF_OR:
        return left | right;
    case BPF_AND:
        return left & right;
    case BPF_XOR:
        return left ^ right;
    case BPF_LSH:
        return left << (right & 31);
    case BPF_RSH:
        return left >> (right & 31);
    default:
        return -left;
    }
}

static uint32_t jump_distance(const struct sock_filter *step, uint32_t left, uint32_t right)
{
    unsigned test = BPF_OP(step->code);
    if (test == BPF_JA)
        return step->k;
    bool holds = test == BPF_JEQ   ? left == right
                 : test == BPF_JGT ? left > right
                 : test == BPF_JGE ? left >= right
                                   : (left & right) != 0;
    return holds ? step->jt : step->jf;
}

static uint32_t load(const struct sock_filter *step, const struct seccomp_data *data,
                     const uint32_t *scratch)
{
    uint32_t value = step->k;
    if (BPF_MODE(step->code) == BPF_ABS && step->k <= sizeof(*data) - sizeof(value))
        memcpy(&value, (const char *)data + step->k, sizeof(value));
    else if (BPF_MODE(step->code) == BPF_MEM)
        value = scratch[step->k % BPF_MEMWORDS];
    else if (BPF_MODE(step->code) == BPF_LEN)
        value = sizeof(*data);
    return value;
}

/* Classic BPF, of which seccomp_check_filter() in kernel/seccomp.c admits this much. */
static uint32_t run(const struct seccomp_program *program, const struct seccomp_data *data)
{
    uint32_t a = 0, x = 0, scratch[BPF_MEMWORDS] = {0};
    for (size_t at = 0; at < program->count; at++) {
        const struct sock_filter *step = &program->items[at];
        uint32_t operand = BPF_SRC(step->code) == BPF_X ? x : step->k;
        switch (BPF_CLASS(step->code)) {
        case BPF_LD:
            a = load(step, data, scratch);
            break;
        case BPF_LDX:
            x = load(step, data, scratch);
            break;
        case BPF_ST:
        case BPF_STX:
            scratch[step->k % BPF_MEMWORDS] = BPF_CLASS(step->code) == BPF_ST ? a : x;
            break;
        case BPF_ALU:
            if (BPF_OP(step->code) == BPF_DIV && !operand)
                return SECCOMP_RET_KILL_THREAD;
            a = calculate(BPF_OP(step->code), a, operand);
            break;
        case BPF_JMP:
            at += jump_distance(step, a, operand);
            break;
        case BPF_RET:
            return BPF_RVAL(step->code) == BPF_A ? a : step->k;
        default:
            a = x = BPF_MISCOP(step->code) == BPF_TAX ? a : x;
        }
    }
    return SECCOMP_RET_KILL_THREAD;
}

struct error *seccomp_check(const struct seccomp_filters *filters, const struct system_call *call,
                            uint64_t after)
{
    struct seccomp_data data = {(int)call->number, MACHINE_AUDIT, after, {0}};
    memcpy(data.args, call->arguments, sizeof(data.args));
    uint32_t tried = SECCOMP_RET_ALLOW;
    if (filters->trial)
        TRY(trial_try(filters->trial, call, &tried));
    /* The kernel obeys the lowest of the actions, taken as signed numbers. */
    int32_t lowest = (int32_t)tried;
    VEC_EACH (program, &filters->programs) {
        int32_t action = (int32_t)(run(program, &data) & SECCOMP_RET_ACTION_FULL);
        lowest = action < lowest ? action : lowest;
    }
    if (lowest == SECCOMP_RET_ALLOW || lowest == SECCOMP_RET_LOG)
        return NULL;
    return error_new("its seccomp filter would %s %s, which memattach needs to run in it. Allow "
                     "that call in its profile (SystemCallFilter= under systemd) and restart it",
                     lowest <= (int32_t)SECCOMP_RET_TRAP ? "kill it for" : "deny", call->name);
}

static struct error *check_thread(const struct tracee *tracee, const struct thread *thread,
                                  const struct system_call *call)
{
    AUTO(seccomp_deinit) struct seccomp_filters filters = {0};
    TRY(seccomp_read(tracee, thread, &filters));
    TRY(seccomp_require_known(&filters, call->name));
    return seccomp_check(&filters, call, 0);
}

bool seccomp_allows_all_threads(const struct tracee *tracee, struct system_call call)
{
    VEC_EACH (thread, &tracee->threads)
        if (!thread->unfiltered && !succeeded(check_thread(tracee, thread, &call)))
            return false;
    return true;
}
