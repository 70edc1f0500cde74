#include "memattach/cli/command.h"
#include "memattach/cli/notice.h"
#include "memattach/cli/output.h"

#include "memattach/base/clock.h"
#include "memattach/model/json_stream.h"
#include "memattach/report/layout.h"
#include "memattach/target/listing.h"

static const char *const state_names[] = {
    [PATCH_UNKNOWN] = "no permission",
    [PATCH_NONE] = "clean",
    [PATCH_PROFILED] = "profiled",
    [PATCH_LEFT_OVER] = "patched",
};

static struct error *write_text(FILE *file, const struct listing *listing)
{
    struct page page = {.file = file, .width = PAGE_WIDTH, .colour = output_has_colour(file)};
    struct table table = {.page = &page};
    table_column(&table, COLUMN_FIGURE, "PID");
    table_column(&table, COLUMN_FIGURE, "PARENT");
    table_column(&table, COLUMN_FIGURE, "UID");
    table_column(&table, COLUMN_FIGURE, "RUBY");
    table_column(&table, COLUMN_FIGURE, "RSS");
    table_column(&table, COLUMN_FIGURE, "STATE");
    table_column(&table, COLUMN_NAME, "COMMAND");
    bool any_left_over = false;
    VEC_EACH (process, listing) {
        table_cell(&table, "%d", process->pid);
        table_cell(&table, "%d", process->parent);
        table_cell(&table, "%u", process->user);
        table_cell(&table, "%s", *process->version ? process->version : "?");
        table_cell(&table, "%s", figure_bytes(process->rss_bytes).text);
        if (process->profiler)
            table_cell(&table, "patched by %d", process->profiler);
        else
            table_cell(&table, "%s", state_names[process->state]);
        table_cell(&table, "%s", process->command);
        any_left_over |= process->state == PATCH_LEFT_OVER;
    }
    table_print(&table);
    if (any_left_over)
        notice("a process shown as 'patched' has no running profiler; `memattach detach -p PID` "
               "restores it");
    return page_finish(&page);
}

static struct error *write_json(FILE *file, const struct listing *listing)
{
    struct json_stream stream = {.file = file};
    json_stream_open(&stream, NULL, '[');
    VEC_EACH (process, listing) {
        bool known = process->state != PATCH_UNKNOWN;
        json_stream_put(
            &stream, NULL,
            json_pack("{si si sI s{ss?} so so so so}", "pid", process->pid, "parent",
                      process->parent, "uid", (json_int_t)process->user, "ruby", "version",
                      known ? process->version : NULL, "rss_bytes", json_count(process->rss_bytes),
                      "patched", known ? json_boolean(process->state != PATCH_NONE) : json_null(),
                      "profiler", process->profiler ? json_integer(process->profiler) : json_null(),
                      "command", json_text(process->command)));
    }
    json_stream_close(&stream, ']');
    return json_stream_finish(&stream);
}

static struct error *run_list(const struct options *options, int *status)
{
    (void)status;
    AUTO(vec_deinit) struct listing listing = {0};
    AUTO(output_deinit) struct output output = {0};
    TRY_SLOW("looking for Ruby processes", listing_take(&listing, options->strings));
    TRY(output_open(&output, options->output, getpid(), clock_wall()));
    if (options->report.format == REPORT_JSON)
        TRY(write_json(output.file, &listing));
    else if (listing.count)
        TRY(write_text(output.file, &listing));
    else
        notice(
            "no Ruby process is visible. Try as root, on the host or in the process's container");
    return output_commit(&output);
}

const struct command list_command = {
    .name = "list",
    .synopsis = "[OPTIONS]",
    .summary = "list the visible Ruby processes, and whether each is patched",
    .description = "Recognises Ruby processes by their memory mappings, whatever their titles. It "
                   "does not stop or change any process.",
    .examples = {{"sudo memattach list", "Include those of other users and of containers."}},
    .formats = TEXT_OR_JSON,
    .run = run_list,
};
