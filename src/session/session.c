#include "memattach/session/session.h"
#include "drainer.h"
#include "memattach/base/scope.h"
#include "memattach/model/merge.h"
#include "memattach/session/family.h"

#define ATTEMPT_LIMIT 5

struct session {
    struct settings settings;
    struct drainer drainer;       /* holds the list of the attached processes */
    struct profile_list finished; /* the profiles of the processes that ended in this interval */
    struct family family;
    struct error *failure;
    size_t refused; /* descendants that could not be profiled */
};

#define ATTACHED(session) (&(session)->drainer.attachments)

struct error *session_create(struct session **session, const struct settings *settings)
{
    *session = calloc(1, sizeof(**session));
    if (!*session)
        return error_no_memory();
    (*session)->settings = *settings;
    return drainer_start(&(*session)->drainer, settings->keeps_watch);
}

void session_release(struct session **session)
{
    if (!*session)
        return;
    notify_error(&(*session)->settings, session_finish(*session));
    drainer_stop(&(*session)->drainer);
    profile_list_deinit(&(*session)->finished);
    vec_deinit(&(*session)->family);
    free(*session);
    *session = NULL;
}

size_t session_count(const struct session *session)
{
    return ATTACHED(session)->count;
}

struct attachment *session_attachment(const struct session *session, size_t index)
{
    return ATTACHED(session)->items[index];
}

/* Takes over the attachment. */
static struct error *start(struct session *session, struct attachment *attachment)
{
    struct error *error = attachment_start(attachment);
    if (!error)
        error = drainer_add(&session->drainer, attachment);
    if (error) {
        error_destroy(attachment_finish(attachment));
        attachment_destroy(attachment);
    }
    return error;
}

struct error *session_adopt(struct session *session, struct process *process)
{
    struct attachment *attachment;
    struct error *error = attachment_create(&attachment, process, &session->settings);
    if (!error)
        return start(session, attachment);
    attachment_destroy(attachment);
    return error;
}

static struct error *add_profile(struct profile_list *list, struct attachment *attachment,
                                 enum tally_detail detail, bool end_interval)
{
    TRY(VEC_PUSH(list, NULL));
    struct error *error =
        attachment_profile(attachment, detail, end_interval, &list->items[list->count - 1]);
    if (error)
        profile_release(&list->items[--list->count]);
    return error;
}

static void finish(struct session *session, size_t index)
{
    struct attachment *attachment = session_attachment(session, index);
    error_keep_first(&session->failure, session_restore(session, attachment));
    error_keep_first(&session->failure,
                     add_profile(&session->finished, attachment, TALLY_WHOLE, false));

    /* After exec, it may be a Ruby again. */
    struct relative *relative = family_find(&session->family, attachment->process.pid);
    if (relative && attachment->status.ending == PROFILE_EXECED && session->settings.subprocesses)
        relative->relation = RELATION_PENDING;
    attachment_destroy(attachment);
}

struct error *session_restore(struct session *session, struct attachment *attachment)
{
    struct error *error = attachment_finish(attachment);
    for (size_t i = session_count(session); i--;)
        if (session_attachment(session, i) == attachment)
            drainer_remove(&session->drainer, i);
    return error;
}

static struct error *update_family(struct session *session)
{
    AUTO(vec_deinit) struct id_list roots = {0};
    VEC_EACH (attachment, ATTACHED(session))
        TRY(VEC_PUSH(&roots, (*attachment)->process.pid));
    return family_update(&session->family, &roots);
}

/* A child that is being spawned shares its parent's memory until it calls exec. */
bool session_sees_new_ruby(const struct session *session, const struct process *process)
{
    VEC_EACH (attachment, ATTACHED(session))
        if (journal_owner(&(*attachment)->plan.injection.journal, &process->memory))
            return false;
    AUTO(maps_deinit) struct maps maps = {0};
    error_destroy(maps_read(&maps, process->pid));
    return ruby_is_likely(&maps);
}

static void follow(struct session *session, struct relative *relative)
{
    AUTO(process_close) struct process process = {0};
    if (!succeeded(process_open(&process, relative->pid)) ||
        !session_sees_new_ruby(session, &process))
        return;
    struct error *error = session_adopt(session, &process);
    bool is_transient =
        error && error->kind != ERROR_FAILED && ++relative->attempts < ATTEMPT_LIMIT;
    if (!is_transient)
        relative->relation = RELATION_HANDLED;
    if (error && !is_transient && error->kind != ERROR_GONE) {
        session->settings.notify("%s", error->message);
        session->refused++;
    }
    error_destroy(error);
}

/* A daemon has lost its parent before we see it, but still has that parent's patches. */
bool session_has_forked(const struct session *session, pid_t pid)
{
    AUTO(process_close) struct process process = {0};
    error_destroy(process_open(&process, pid));
    VEC_EACH (attachment, ATTACHED(session))
        if (process.pid && journal_is_in(&(*attachment)->plan.injection.journal, &process.memory))
            return true;
    return false;
}

static struct error *follow_descendants(struct session *session)
{
    TRY(update_family(session));
    VEC_EACH (relative, &session->family) {
        if (relative->relation == RELATION_NONE && relative->is_new_fork &&
            session_has_forked(session, relative->pid))
            relative->relation = RELATION_PENDING;
        relative->is_new_fork = false;
        if (relative->relation == RELATION_PENDING)
            follow(session, relative);
    }
    return NULL;
}

static struct error *count_workers(struct session *session)
{
    TRY(update_family(session));
    VEC_EACH (each, ATTACHED(session)) {
        struct attachment *attachment = *each;
        VEC_EACH (child, &session->family) {
            struct proc_stat stat;
            attachment->workers +=
                child->relation == RELATION_PENDING && child->parent == attachment->process.pid &&
                proc_read_stat(child->pid, &stat) && stat.forked_only && stat.rss_bytes;
        }
        if (attachment->workers)
            session->settings.notify("process %d has %zu forked workers that are not being "
                                     "profiled; add --subprocesses to include them",
                                     attachment->process.pid, attachment->workers);
    }
    return NULL;
}

bool session_is_not_ruby(const struct process *process)
{
    AUTO(maps_deinit) struct maps maps = {0};
    AUTO(ruby_deinit) struct ruby ruby = {0};
    return succeeded(process_check_access(process)) && succeeded(maps_read(&maps, process->pid)) &&
           !succeeded(ruby_find(&ruby, &process->memory, &maps));
}

/* Gives no attachment for a process of which only the descendants are wanted. */
static struct error *plan_for(struct session *session, pid_t pid, struct attachment **attachment)
{
    AUTO(process_close) struct process process = {0};
    TRY(process_open(&process, pid));
    if (session->settings.subprocesses && session_is_not_ruby(&process))
        return NULL;
    return attachment_create(attachment, &process, &session->settings);
}

struct error *session_attach(struct session *session, const int *pids, size_t count)
{
    AUTO_FREE struct attachment **planned = calloc(count, sizeof(*planned));
    if (!planned)
        return error_no_memory();
    struct error *error = NULL;
    for (size_t i = 0; i < count && !error; i++)
        error = plan_for(session, pids[i], &planned[i]);
    for (size_t i = 0; i < count; i++) {
        if (error)
            attachment_destroy(planned[i]);
        else if (planned[i])
            error = start(session, planned[i]);
    }
    TRY(error);
    if (!session->settings.subprocesses)
        return count_workers(session);

    TRY(family_update(&session->family, &(struct id_list){.items = (int *)pids, .count = count}));
    TRY(follow_descendants(session));
    if (session_count(session))
        return NULL;
    return error_new("process %d is not Ruby, and has no Ruby descendant that can be profiled. "
                     "`memattach list` shows the visible Ruby processes",
                     pids[0]);
}

bool session_is_asked_to_finish(const struct session *session)
{
    VEC_EACH (attachment, ATTACHED(session))
        if (attachment_request(*attachment))
            return true;
    return false;
}

static void look_for_descendants(struct session *session)
{
    if (session->settings.subprocesses)
        error_keep_first(&session->failure, follow_descendants(session));
}

bool session_tick(struct session *session)
{
    tracee_release_stragglers();
    look_for_descendants(session);
    for (size_t i = session_count(session); i--;) {
        if (!attachment_tick(session_attachment(session, i))) {
            look_for_descendants(session); /* it may have forked just before it ended */
            finish(session, i);
        }
    }

    bool expecting = false;
    VEC_EACH (relative, &session->family)
        expecting |= session->settings.subprocesses && relative->relation == RELATION_PENDING;
    return session_count(session) || expecting;
}

static struct error *merge_profiles(struct session *session, enum tally_detail detail,
                                    bool end_interval, struct profile **profile)
{
    AUTO(profile_list_deinit) struct profile_list parts = {0};
    VEC_EACH (attachment, ATTACHED(session)) {
        if (detail == TALLY_WHOLE)
            attachment_measure_buffers(*attachment);
        TRY(add_profile(&parts, *attachment, detail, end_interval));
    }
    VEC_EACH (finished, &session->finished) {
        TRY(VEC_PUSH(&parts, NULL));
        TRY(profile_copy(*finished, &parts.items[parts.count - 1]));
    }
    if (end_interval)
        profile_list_deinit(&session->finished);
    if (!parts.count)
        return error_of(ERROR_GONE, "no Ruby process was profiled");
    TRY(profile_merge(&parts, profile));
    if (session->refused)
        TRY(profile_warn(*profile, "missing_processes",
                         "%zu Ruby descendants could not be profiled, and are not in this sum.",
                         session->refused));
    return NULL;
}

struct error *session_glance(struct session *session, struct profile **profile)
{
    return merge_profiles(session, TALLY_SITES, false, profile);
}

struct error *session_profile(struct session *session, bool end_interval, struct profile **profile)
{
    return merge_profiles(session, TALLY_WHOLE, end_interval, profile);
}

struct error *session_finish(struct session *session)
{
    /* The processes for which a `memattach detach` is waiting come first. */
    for (size_t i = session_count(session); i--;)
        if (attachment_request(session_attachment(session, i)))
            finish(session, i);
    while (session_count(session))
        finish(session, 0);
    struct error *failure = session->failure;
    session->failure = NULL;
    return failure;
}
