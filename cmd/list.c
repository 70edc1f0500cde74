#include "memattach/cli/command.h"
#include "memattach/cli/notice.h"
#include "memattach/cli/output.h"

#include "memattach/base/clock.h"
#include "memattach/model/json_stream.h"
#include "memattach/render/render.h"
#include "memattach/target/listing.h"

static const char *const state_names[] = {
    [PATCH_UNKNOWN] = "no permission",
    [PATCH_NONE] = "clean",
    [PATCH_PROFILED] = "profiled",
    [PATCH_LEFT_OVER] = "patched",
};

static struct error *write_text(FILE *file, const struct listing *listing)
{
    AUTO(document_deinit) struct document document = {0};
    struct block *root = document_init(&document, REPORT_TEXT);
    struct block *table = add_container(root, BLOCK_TABLE);
    bool any_left_over = false;
    VEC_EACH (process, listing) {
        table_row(table, false);
        cell_text(table, "PID", COLUMN_LABEL, "%d", process->pid);
        cell_text(table, "PARENT", COLUMN_LABEL, "%d", process->parent);
        cell_text(table, "UID", COLUMN_LABEL, "%u", process->user);
        cell_text(table, "RUBY", COLUMN_LABEL, "%s", *process->version ? process->version : "?");
        cell_bytes(table, "RSS", process->rss_bytes);
        if (process->profiler)
            cell_text(table, "STATE", COLUMN_LABEL, "patched by %d", process->profiler);
        else
            cell_text(table, "STATE", COLUMN_LABEL, "%s", state_names[process->state]);
        cell_text(table, "COMMAND", COLUMN_NAME, "%s", process->command);
        any_left_over |= process->state == PATCH_LEFT_OVER;
    }
    TRY(render_document(file, &document, output_has_colour(file)));
    if (any_left_over)
        notice("a process shown as 'patched' has no running profiler; `memattach detach -p PID` "
               "restores it");
    return NULL;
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

static struct error *run_list(struct options *options, int *status)
{
    (void)status;
    AUTO(vec_deinit) struct listing listing = {0};
    AUTO(output_deinit) struct output output = {0};
    TRY_SLOW("looking for Ruby processes", listing_take(&listing, options->strings));
    TRY(output_open(&output, options, getpid(), clock_wall()));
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
