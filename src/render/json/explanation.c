/* JSON for `explain`. */
#include "../formats.h"

static json_t *json_process(const struct explained_process *process)
{
    return json_pack("{sisisososo}", "pid", process->pid, "parent", process->parent, "command",
                     json_text(process->command), "shared_bytes",
                     json_count(explained_shared_bytes(&process->memory)), "memory",
                     memory_to_json(&process->memory));
}

struct error *write_explanation_json(FILE *file, const struct explanation *explanation,
                                     const struct inventory *inventory,
                                     const struct report_options *options)
{
    struct json_stream stream = json_stream_begin_report(file, "explain");
    json_stream_put(&stream, "memory", memory_to_json(&explanation->sum));
    JSON_STREAM_LIST(&stream, "processes", process, &explanation->processes, json_process(process));
    json_stream_put(&stream, "snapshot_pid",
                    inventory ? json_integer(explanation->processes.items->pid) : json_null());
    json_t *warnings = json_array();
    if (explanation->workers_left_out)
        warnings =
            json_appended(warnings, json_warning("workers", workers_warning(explanation).text));
    if (explanation->no_snapshot)
        warnings = json_appended(warnings, json_warning("no_snapshot", explanation->no_snapshot));
    if (inventory) {
        put_snapshot_members(&stream, inventory, warnings, options);
    } else {
        json_stream_put(&stream, "warnings", warnings);
        json_stream_put_members(&stream, json_pack("{snsnsns[]s[]s[]s[]s[]}", "totals", "garbage",
                                                   "duplicated", "holders", "classes", "sites",
                                                   "code", "duplicate_strings"));
    }
    return json_stream_end_report(&stream);
}
