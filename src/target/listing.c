#include "memattach/target/listing.h"
#include "memattach/base/scope.h"
#include "memattach/inject/survey.h"
#include "memattach/ruby/ruby.h"

#include <string.h>

/* Without the right to see its mappings, a command's first word is all that there is to go by. */
static bool is_named_ruby(const char *command)
{
    const char *end = strchrnul(command, ' ');
    const char *slash = memrchr(command, '/', (size_t)(end - command));
    return !strncmp(slash ? slash + 1 : command, "ruby", strlen("ruby"));
}

static bool examine(const struct process *process, struct listed_process *listed)
{
    AUTO(maps_deinit) struct maps maps = {0};
    struct error *error = maps_read(&maps, process->pid);
    bool likely = error ? is_named_ruby(listed->command) : ruby_is_likely(&maps);
    if (!error && likely)
        error = process_check_access(process);
    bool readable = !error;
    error_destroy(error);
    if (!likely || !readable)
        return likely;

    AUTO(ruby_deinit) struct ruby ruby = {0};
    error = ruby_find(&ruby, &process->memory, &maps);
    bool found = !error;
    error_destroy(error);
    if (!found)
        return false;
    memcpy(listed->version, ruby.version, sizeof(listed->version));

    AUTO(survey_deinit) struct survey survey = {0};
    error_destroy(survey_take(&survey, process));
    listed->profiler = survey_owner(&survey, process);
    listed->state = listed->profiler           ? PATCH_PROFILED
                    : survey_is_clean(&survey) ? PATCH_NONE
                                               : PATCH_LEFT_OVER;
    return true;
}

struct error *listing_take(struct listing *listing, bool with_secrets)
{
    AUTO(vec_deinit) struct id_list pids = {0};
    TRY(proc_list_processes(&pids));
    VEC_EACH (pid, &pids) {
        AUTO(process_close) struct process process = {0};
        struct listed_process listed = {.pid = *pid};
        struct proc_stat stat;
        struct proc_status status;
        if (!proc_read_stat(*pid, &stat) || !stat.rss_bytes)
            continue;
        struct error *error = process_open(&process, *pid);
        if (error && error->kind != ERROR_GONE)
            return error;
        error_destroy(error);
        proc_read_command(*pid, with_secrets, listed.command, sizeof(listed.command));
        if (!process.pid || !examine(&process, &listed))
            continue;
        error_destroy(proc_read_status(*pid, &status));
        listed.parent = stat.parent;
        listed.user = status.effective_user;
        listed.rss_bytes = stat.rss_bytes;
        TRY(VEC_PUSH(listing, listed));
    }
    return NULL;
}
