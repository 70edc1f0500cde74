#include "memattach/session/runner.h"
#include "attachment_state.h"
#include "memattach/base/scope.h"
#include "memattach/ruby/startup.h"

#define STEP_LIMIT 20000

/* A program between its exec and the moment when we know what to do with it. */
struct newcomer {
    struct process process;
    struct range loader; /* the code that ran first */
    struct ruby ruby;
    bool is_ruby;
    int steps;
};

static void forget(void *context, struct follower *follower)
{
    (void)context;
    struct newcomer *newcomer = follower->note;
    if (newcomer) {
        ruby_deinit(&newcomer->ruby);
        process_close(&newcomer->process);
        free(newcomer);
    }
    follower->note = NULL;
}

static void on_exec(void *context, struct follower *follower, uint64_t entry)
{
    forget(context, follower);
    follower->mode = FOLLOW_ALL;
    struct newcomer *newcomer = follower->note = calloc(1, sizeof(*newcomer));
    AUTO(maps_deinit) struct maps maps = {0};
    if (!newcomer)
        return;
    error_destroy(process_open(&newcomer->process, follower->thread.id));
    error_destroy(maps_read(&maps, follower->thread.id));
    const struct mapping *loader = maps_find(&maps, entry);
    if (newcomer->process.pid && loader) {
        newcomer->loader = (struct range){loader->start, loader->end};
        follower->mode = FOLLOW_STEPS;
    }
}

static bool find_ruby(struct newcomer *newcomer)
{
    AUTO(maps_deinit) struct maps maps = {0};
    struct error *error = maps_read(&maps, newcomer->process.pid);
    if (!error)
        error = ruby_find(&newcomer->ruby, &newcomer->process.memory, &maps);
    newcomer->is_ruby = !error;
    error_destroy(error);
    return newcomer->is_ruby;
}

static void attach(struct runner *runner, struct newcomer *newcomer)
{
    session_tick(runner->session); /* it may have been another Ruby before its exec */
    pid_t pid = newcomer->process.pid;
    newcomer->process.held = true;
    newcomer->process.is_child = pid == runner->launch.child;
    struct error *error = session_adopt(runner->session, &newcomer->process);
    if (error)
        runner->settings.notify("%s", error->message);
    else if (!runner->attached)
        runner->settings.notify("attached to process %d (Ruby %s) as it starts", pid,
                                newcomer->ruby.version);
    runner->attached += !error;
    runner->refused += error != NULL;
    error_destroy(error);
}

static bool on_step(void *context, struct follower *follower, const struct registers *registers)
{
    struct newcomer *newcomer = follower->note;
    bool patient = ++newcomer->steps < STEP_LIMIT;
    /* Every library is mapped by the time that anything but the loader makes a system call. */
    if (patient && !newcomer->is_ruby && range_has(newcomer->loader, registers_pc(registers)))
        return false;
    if (!newcomer->is_ruby && !find_ruby(newcomer)) {
        follower->mode = FOLLOW_ALL;
        forget(context, follower);
        return false;
    }
    if (patient && ruby_is_starting(&newcomer->ruby, registers_thread_pointer(registers)))
        return false;

    follower->mode = FOLLOW_EXECS;
    attach(context, newcomer);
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
