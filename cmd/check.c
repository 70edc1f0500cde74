#include "memattach/cli/command.h"
#include "memattach/cli/notice.h"
#include "memattach/cli/output.h"
#include "memattach/cli/targets.h"

#include "memattach/base/clock.h"
#include "memattach/model/json_stream.h"
#include "memattach/render/render.h"
#include "memattach/session/plan.h"

struct check_result {
    int pid;
    const struct plan *plan;
    const char *obstacle; /* or null */
};

/* As objdump shows it. */
static uint64_t offset_of(const struct plan *plan, const struct patch_site *site)
{
    return site->address - plan->ruby.image.bias;
}

static const char *patch_of(const struct patch_site *site)
{
    return site->patch == ENTRY_JUMP     ? "jump"
           : site->patch == ENTRY_BRANCH ? "branch"
                                         : "displacement";
}

static const char *purpose_of(const struct patch_site *site)
{
    static const char *const purposes[] = {
        [HOOK_ALLOCATION] = "allocation, fast path",
        [HOOK_SLOW_PATH] = "allocation, slow path",
        [HOOK_REFILL] = "allocation, once a page",
        [HOOK_FREE] = "free",
        [HOOK_UNDONE_MOVE] = "free",
        [HOOK_THREAD_START] = "a thread starts",
        [HOOK_THREAD_END] = "a thread ends",
        [HOOK_DEFERRED_FREES] = "free",
        [HOOK_TRANSIENT] = "samples the transient heap",
        [HOOK_GC] = "counts GCs",
        [HOOK_LAST_ALLOCATION] = "reads the newest object's class",
    };
    return site->patch == ENTRY_BRANCH ? "forces the slow path" : purposes[site->hook];
}

static bool is_planned(const struct check_result *result)
{
    return result->plan->injection.code_used;
}

static struct error *write_text(FILE *file, const struct check_result *result)
{
    const struct plan *plan = result->plan;
    AUTO(document_deinit) struct document document = {0};
    struct block *root = document_init(&document, REPORT_TEXT);
    struct block *summary = add_container(root, BLOCK_SUMMARY);
    if (*plan->ruby.path)
        add_block(summary, BLOCK_HEADLINE, "Process %d runs Ruby %s from %s", result->pid,
                  plan->ruby.version, plan->ruby.path);
    if (is_planned(result)) {
        const struct journal *journal = &plan->injection.journal;
        add_block(
            summary, BLOCK_PARAGRAPH,
            "Allocator hooks: %s. Attaching maps %s and patches %zu sites:", plan->sites.style,
            figure_bytes(journal_end(journal) - journal->header.start + journal->header.shared_size)
                .text,
            plan->sites.patches.count);
        struct block *table = add_container(root, BLOCK_TABLE);
        VEC_EACH (site, &plan->sites.patches) {
            table_row(table, false);
            cell_text(table, "OFFSET", COLUMN_LABEL, "%#lx", offset_of(plan, site));
            cell_text(table, "PATCH", COLUMN_NAME, "%s", patch_of(site));
            cell_text(table, "FOR", COLUMN_NAME, "%s", purpose_of(site));
        }
    }
    const char *functions = "";
    VEC_EACH (hook, &plan->library_hooks)
        functions = block_text(root, "%s%s%s", functions, *functions ? ", " : "", hook->name);
    if (*functions)
        add_block(root, BLOCK_PARAGRAPH, "It also hooks these library functions: %s.", functions);
    struct block *ending = is_planned(result) ? root : summary;
    if (result->obstacle)
        add_block(ending, BLOCK_WARNING, "An attach would be refused: %s.", result->obstacle);
    else
        add_block(ending, BLOCK_PARAGRAPH, "The process can be profiled.");
    return render_document(file, &document, output_has_colour(file));
}

/* One line for each process. */
static struct error *write_json(FILE *file, const struct check_result *result)
{
    const struct plan *plan = result->plan;
    json_t *sites = json_array();
    if (is_planned(result))
        VEC_EACH (site, &plan->sites.patches)
            sites = json_appended(sites, json_pack("{so ss ss}", "offset",
                                                   json_count(offset_of(plan, site)), "patch",
                                                   patch_of(site), "for", purpose_of(site)));
    json_t *ruby = *plan->ruby.path ? json_pack("{ss so}", "version", plan->ruby.version, "path",
                                                json_text(plan->ruby.path))
                                    : json_null();
    json_auto_t *object = json_pack(
        "{si sb so so ss? so}", "pid", result->pid, "ready", !result->obstacle, "obstacle",
        result->obstacle ? json_text(result->obstacle) : json_null(), "ruby", ruby, "hook_style",
        is_planned(result) ? plan->sites.style : NULL, "sites", sites);
    if (!object)
        return error_no_memory();
    json_dumpf(object, file, JSON_ENSURE_ASCII);
    (void)fputc('\n', file);
    return NULL;
}

static struct error *check(const struct options *options, int pid, FILE *file, int *status)
{
    struct settings settings = targets_settings(options);
    AUTO(process_close) struct process process = {0};
    AUTO(plan_deinit) struct plan plan = {0};
    struct error *obstacle = process_open(&process, pid);
    if (!obstacle)
        obstacle = plan_make(&plan, &process, &settings);
    if (!obstacle)
        obstacle = plan_rehearse(&plan);

    struct check_result result = {pid, &plan, obstacle ? obstacle->message : NULL};
    struct error *error =
        (options->report.format == REPORT_JSON ? write_json : write_text)(file, &result);
    (void)fflush(file);
    *status = obstacle ? STATUS_FAILED : *status;
    notice_error(error_suffix(error_prefix(obstacle, "cannot profile process %d: ", pid),
                              ". Nothing was changed"));
    return error;
}

static struct error *run_check(struct options *options, int *status)
{
    AUTO(output_deinit) struct output output = {0};
    TRY(targets_choose(options));
    TRY(output_open(&output, options, options->pids.items[0], clock_wall()));
    VEC_EACH (pid, &options->pids)
        TRY(check(options, *pid, output.file, status));
    return output_commit(&output);
}

const struct command check_command = {
    .name = "check",
    .synopsis = "[-p PID] [OPTIONS]",
    .summary = "show what attaching would change, or why it would be refused",
    .description = "Plans an attach without making it. The process is paused for a moment, to "
                   "check its stack frames and seccomp filters, and nothing is written to it. The "
                   "exit status is 1 if an attach would be refused.",
    .examples = {{"memattach check -p 4121",
                  "Show its Ruby, and the places that would be patched."}},
    .formats = TEXT_OR_JSON,
    .run = run_check,
};
