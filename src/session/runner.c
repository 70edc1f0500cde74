#include "memattach/session/runner.h"
#include "attachment_state.h"
#include "memattach/base/scope.h"

#define STEP_LIMIT 20000

/* A program that has called exec, until we have attached to it or know that it is not Ruby. */
struct new_program {
    struct process process;
    struct range loader; /* the code that ran first */
    struct ruby ruby;
    bool is_ruby;
    int steps;
};

static void forget(void *context, struct follower *follower)
{
    (void)context;
    struct new_program *program = follower->note;
    if (program) {
        ruby_deinit(&program->ruby);
        process_close(&program->process);
        free(program);
    }
    follower->note = NULL;
}

static void on_exec(void *context, struct follower *follower, uint64_t entry)
{
    forget(context, follower);
    follower->mode = FOLLOW_ALL;
    struct new_program *program = follower->note = calloc(1, sizeof(*program));
    AUTO(maps_deinit) struct maps maps = {0};
    if (!program)
        return;
    error_destroy(process_open(&program->process, follower->thread.id));
    error_destroy(maps_read(&maps, follower->thread.id));
    const struct mapping *loader = maps_find(&maps, entry);
    if (program->process.pid && loader) {
        program->loader = (struct range){loader->start, loader->end};
        follower->mode = FOLLOW_STEPS;
    }
}

static bool find_ruby(struct new_program *program)
{
    AUTO(maps_deinit) struct maps maps = {0};
    program->is_ruby = succeeded(maps_read(&maps, program->process.pid)) &&
                       succeeded(ruby_find(&program->ruby, &program->process.memory, &maps));
    return program->is_ruby;
}

static void attach(struct runner *runner, struct new_program *program)
{
    session_tick(runner->session); /* it may have been another Ruby before its exec */
    pid_t pid = program->process.pid;
    program->process.held = true;
    program->process.is_child = pid == runner->launch.child;
    struct error *error = session_adopt(runner->session, &program->process);
    if (!error && !runner->attached)
        runner->settings.notify("attached to process %d (Ruby %s) as it starts", pid,
                                program->ruby.version);
    runner->attached += !error;
    runner->refused += error != NULL;
    notify_error(&runner->settings, error);
}

static bool on_step(void *context, struct follower *follower, const struct registers *registers)
{
    struct new_program *program = follower->note;
    bool may_step_on = ++program->steps < STEP_LIMIT;
    /* Every library is mapped by the time that anything but the loader makes a system call. */
    if (may_step_on && !program->is_ruby && range_has(program->loader, registers_pc(registers)))
        return false;
    if (!program->is_ruby && !find_ruby(program)) {
        follower->mode = FOLLOW_ALL;
        forget(context, follower);
        return false;
    }
    if (may_step_on && ruby_is_starting(&program->ruby, registers_thread_pointer(registers)))
        return false;

    follower->mode = FOLLOW_EXECS;
    attach(context, program);
    forget(context, follower);
    return true;
}

struct error *runner_start(struct runner *runner, struct session *session,
                           const struct settings *settings, char *const *arguments,
                           const sigset_t *signal_mask)
{
    runner->session = session;
    runner->settings = *settings;
    runner->launch.observer = (struct launch_observer){on_exec, on_step, forget, runner};
    return launch_start(&runner->launch, arguments, signal_mask);
}

struct error *runner_poll(struct runner *runner)
{
    size_t known;
    do {
        /* A Ruby that was refused may still be at the stop where it was offered. */
        known = runner->refused;
        TRY(launch_poll(&runner->launch));
    } while (known != runner->refused);
    return NULL;
}

void runner_let_go(struct runner *runner)
{
    /* A process that is no longer held is let go for good when it is restored. */
    for (size_t i = 0; i < session_count(runner->session); i++)
        session_attachment(runner->session, i)->process.held = false;
    launch_let_go(&runner->launch);
}

void runner_deinit(struct runner *runner)
{
    launch_deinit(&runner->launch);
}
