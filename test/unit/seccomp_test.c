#include "unit.h"

#include "memattach/os/tracee/seccomp.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define PROGRAM(steps) ((struct seccomp_program){steps, COUNT_OF(steps), 0})
#define DENY (SECCOMP_RET_ERRNO | EPERM)
#define RANDOM_STEPS 12

static struct error *check(struct system_call call, struct seccomp_program *programs, size_t count)
{
    return seccomp_check(&(struct seccomp_filters){.programs = {programs, count, 0}}, &call, 0);
}

static void a_filter_can_decide_by_arguments(void **state)
{
    struct sock_filter steps[] = {
        LOAD(nr),      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 0, 3),
        LOAD(args[2]), BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_EXEC, 0, 1),
        RETURN(DENY),  RETURN(SECCOMP_RET_ALLOW)};
    must(check(SYSTEM_CALL(mmap, 0, 4096, PROT_READ), &PROGRAM(steps), 1));
    must(check(SYSTEM_CALL(madvise, 0, 4096, PROT_EXEC), &PROGRAM(steps), 1));
    assert_error(check(SYSTEM_CALL(mmap, 0, 4096, PROT_EXEC), &PROGRAM(steps), 1), "deny mmap");
}

static void the_harshest_filter_wins(void **state)
{
    static const struct {
        uint32_t first, second;
        const char *verdict;
    } cases[] = {
        {SECCOMP_RET_ALLOW, SECCOMP_RET_LOG, NULL},
        {SECCOMP_RET_LOG, DENY, "deny"},
        {SECCOMP_RET_TRACE, SECCOMP_RET_ALLOW, "deny"},
        {SECCOMP_RET_USER_NOTIF, SECCOMP_RET_ALLOW, "deny"},
        {DENY, SECCOMP_RET_TRAP, "kill"},
        {SECCOMP_RET_KILL_THREAD, DENY, "kill"},
        {SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS, "kill"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct sock_filter first[] = {RETURN(cases[i].first)}, second[] = {RETURN(cases[i].second)};
        struct error *error = check(SYSTEM_CALL(close, 3),
                                    (struct seccomp_program[]){PROGRAM(first), PROGRAM(second)}, 2);
        if (cases[i].verdict)
            assert_error(error, cases[i].verdict);
        else
            must(error);
    }
}

static struct sock_filter random_step(unsigned *seed)
{
    static const uint16_t codes[] = {
        BPF_ALU | BPF_ADD,  BPF_ALU | BPF_SUB | BPF_X, BPF_ALU | BPF_MUL,
        BPF_ALU | BPF_DIV,  BPF_ALU | BPF_OR | BPF_X,  BPF_ALU | BPF_XOR | BPF_X,
        BPF_ALU | BPF_AND,  BPF_ALU | BPF_LSH | BPF_X, BPF_ALU | BPF_RSH,
        BPF_ALU | BPF_NEG,  BPF_MISC | BPF_TAX,        BPF_MISC | BPF_TXA,
        BPF_LDX | BPF_IMM,  BPF_LDX | BPF_LEN,         BPF_JMP | BPF_JGT,
        BPF_JMP | BPF_JSET, BPF_JMP | BPF_JGE | BPF_X, BPF_JMP | BPF_JEQ | BPF_X};
    uint16_t code = codes[(size_t)rand_r(seed) % COUNT_OF(codes)];
    return (struct sock_filter){code, BPF_CLASS(code) == BPF_JMP, 0, rand_r(seed) % 31U + 1};
}

static bool kernel_allows(struct seccomp_program program, uint64_t argument)
{
    pid_t child = fork();
    if (!child) {
        struct sock_fprog filter = {(unsigned short)program.count, program.items};
        if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
            prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
            _exit(2);
        _exit(syscall(SYS_getppid, argument) >= 0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) < 2);
    return WEXITSTATUS(status);
}

static void random_filters_decide_as_they_do_in_the_kernel(void **state)
{
    unsigned seed = 1, allowed = 0;
    for (int round = 0; round < 200; round++) {
        struct sock_filter steps[] = {LOAD(nr),
                                      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 1, 0),
                                      RETURN(SECCOMP_RET_ALLOW),
                                      LOAD(args[0]),
                                      BPF_STMT(BPF_ST, 3),
                                      BPF_STMT(BPF_LDX | BPF_MEM, 3),
                                      [6 + RANDOM_STEPS] = BPF_STMT(BPF_JMP | BPF_JA, 0),
                                      BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, 1U << round % 6, 0, 1),
                                      RETURN(DENY),
                                      RETURN(SECCOMP_RET_ALLOW)};
        for (size_t i = 0; i < RANDOM_STEPS; i++)
            steps[6 + i] = random_step(&seed);
        uint64_t argument = (uint64_t)rand_r(&seed);
        struct error *error = check(SYSTEM_CALL(getppid, argument), &PROGRAM(steps), 1);
        assert_int_equal(!error, kernel_allows(PROGRAM(steps), argument));
        allowed += !error;
        error_destroy(error);
    }
    assert_in_range(allowed, 20, 180);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_filter_can_decide_by_arguments),
        cmocka_unit_test(the_harshest_filter_wins),
        cmocka_unit_test(random_filters_decide_as_they_do_in_the_kernel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
