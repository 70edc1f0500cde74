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
    if (!succeeded(maps_read(&maps, process->pid)))
        return is_named_ruby(listed->command);
    if (!ruby_is_likely(&maps))
        return false;
    if (!succeeded(process_check_access(process)))
        return true;

    AUTO(ruby_deinit) struct ruby ruby = {0};
    if (!succeeded(ruby_find(&ruby, &process->memory, &maps)))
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
        if (!proc_read_stat(*pid, &stat) || !stat.rss_bytes)
            continue;
        TRY(error_unless(process_open(&process, *pid), ERROR_GONE));
        proc_read_command(*pid, with_secrets, listed.command, sizeof(listed.command));
        if (!process.pid || !examine(&process, &listed))
            continue;
        listed.parent = stat.parent;
        listed.user = proc_status_of(*pid).effective_user;
        listed.rss_bytes = stat.rss_bytes;
        TRY(VEC_PUSH(listing, listed));
    }
    return NULL;
}
