/* Prometheus's text format, version 0.0.4. A figure that is not known has no series. */
#include "memattach/serve/metrics.h"

#include "memattach/base/mask.h"
#include "memattach/base/scope.h"
#include "memattach/base/text.h"

#include <inttypes.h>
#include <stddef.h>
#include <string.h>

#define PROGRAM_BYTES 32

struct writer {
    FILE *file;
    const char *name; /* of the metric that is being written */
    struct error *error;
};

struct label {
    const char *name, *value;
};

static void begin(struct writer *writer, const char *name, const char *help)
{
    const char *suffix = strrchr(name, '_');
    writer->name = name;
    (void)fprintf(writer->file, "# HELP memattach_%s %s\n# TYPE memattach_%s %s\n", name, help,
                  name, suffix && !strcmp(suffix, "_total") ? "counter" : "gauge");
}

static void put_label(struct writer *writer, struct label label, bool is_first)
{
    AUTO_FREE char *text = text_to_printable(label.value);
    if (!text)
        error_keep_first(&writer->error, error_no_memory());
    (void)fprintf(writer->file, "%c%s=\"", is_first ? '{' : ',', label.name);
    for (const char *at = text; at && *at; at++) {
        if (*at == '\\' || *at == '"')
            (void)fputc('\\', writer->file);
        (void)fputc(*at, writer->file);
    }
    (void)fputc('"', writer->file);
}

/* `process` may be null. The labels end with a zeroed one. */
static void put_series(struct writer *writer, const struct watched_status *process, uint64_t value,
                       const struct label *labels)
{
    (void)fprintf(writer->file, "memattach_%s", writer->name);
    if (process)
        (void)fprintf(writer->file, "{pid=\"%d\"", process->pid);
    for (const struct label *label = labels; label->name; label++)
        put_label(writer, *label, !process && label == labels);
    (void)fprintf(writer->file, "%s %" PRIu64 "\n", process || labels->name ? "}" : "", value);
}

/* The first label is only there so that the list may be empty. */
#define PUT(writer, process, value, ...)                                                           \
    put_series(writer, process, value, (const struct label[]){{0}, ##__VA_ARGS__, {0}} + 1)

/* Masking may miss a secret among arguments, so a label gets none of them. */
static void name_program(const struct watched_status *process, char name[PROGRAM_BYTES + 1])
{
    char word[sizeof(process->command)];
    mask_command(process->command, strcspn(process->command, " \t\n"), word, sizeof(word));
    const char *slash = strrchr(word, '/'), *start = slash ? slash + 1 : word;
    (void)snprintf(name, PROGRAM_BYTES + 1, "%.*s", (int)MIN(strcspn(start, ":="), PROGRAM_BYTES),
                   start);
}

static void put_identities(struct writer *writer, const struct watch_status *status)
{
    begin(writer, "process_info", "Always 1. Join it by pid to name a process.");
    VEC_EACH (process, &status->processes) {
        char program[PROGRAM_BYTES + 1];
        name_program(process, program);
        PUT(writer, process, 1, {"program", program}, {"ruby_version", process->ruby_version},
            {"cgroup", process->cgroup});
    }
    begin(writer, "attached", "1 while allocations are sampled, 0 while only RSS is watched.");
    VEC_EACH (process, &status->processes)
        PUT(writer, process, process->is_attached);
    begin(writer, "watch_start_time_seconds", "When the process was found, since 1970.");
    VEC_EACH (process, &status->processes)
        PUT(writer, process, (uint64_t)process->watched_since);
}

static void put_parts(struct writer *writer, const struct watched_status *process)
{
    const struct memory_parts *parts = &process->memory;
    if (!parts->rss_bytes)
        return;
    if (parts->heap_known)
        PUT(writer, process, parts->heap_page_bytes, {"part", "heap_pages"});
    if (parts->malloc_known) {
        PUT(writer, process, parts->malloc_used_bytes, {"part", "malloc_used"});
        PUT(writer, process, parts->malloc_free_bytes, {"part", "malloc_free"});
    }
    PUT(writer, process, parts->jit_bytes, {"part", "jit"});
    PUT(writer, process, parts->stack_bytes, {"part", "stacks"});
    PUT(writer, process, parts->file_bytes, {"part", "files"});
    PUT(writer, process, parts->memattach_bytes, {"part", "memattach"});
    PUT(writer, process, memory_parts_rest(parts), {"part", "other"});
}

static void put_memory(struct writer *writer, const struct watch_status *status)
{
    begin(writer, "rss_bytes", "Resident memory.");
    VEC_EACH (process, &status->processes)
        PUT(writer, process, process->rss_bytes);
    begin(writer, "rss_part_bytes", "The parts of RSS when they were last measured.");
    VEC_EACH (process, &status->processes)
        put_parts(writer, process);
    begin(writer, "cgroup_limit_bytes", "The memory limit of the process's cgroup.");
    VEC_EACH (process, &status->processes)
        if (process->cgroup_limit_bytes)
            PUT(writer, process, process->cgroup_limit_bytes);
    begin(writer, "cgroup_used_bytes", "What that cgroup uses, without the page cache.");
    VEC_EACH (process, &status->processes)
        if (process->cgroup_limit_bytes)
            PUT(writer, process, process->cgroup_used_bytes);
}

static void put_allocations(struct writer *writer, const struct watch_status *status)
{
    static const struct {
        const char *name, *help;
        size_t offset;
    } figures[] = {
        {"allocated_objects_total", "Objects allocated, by the VM's own count.",
         offsetof(struct watched_status, allocated)},
        {"allocated_bytes_total", "Estimated bytes allocated while attached.",
         offsetof(struct watched_status, allocated_bytes)},
        {"live_bytes", "Estimated bytes allocated since the attach and not yet freed.",
         offsetof(struct watched_status, live_bytes)},
        {"gcs_total", "Garbage collections, minor and major.",
         offsetof(struct watched_status, gcs)},
        {"major_gcs_total", "Major garbage collections.",
         offsetof(struct watched_status, major_gcs)},
        {"dropped_events_total", "Samples lost because memattach fell behind.",
         offsetof(struct watched_status, dropped)},
    };
    for (size_t i = 0; i < COUNT_OF(figures); i++) {
        begin(writer, figures[i].name, figures[i].help);
        VEC_EACH (process, &status->processes)
            if (process->is_attached)
                PUT(writer, process,
                    *(const uint64_t *)((const char *)process + figures[i].offset));
    }
    begin(writer, "context_allocated_bytes_total",
          "Estimated bytes allocated by a kind of request or job, in all processes.");
    VEC_EACH (context, &status->contexts)
        PUT(writer, NULL, context->allocated_bytes, {"context", context->name});
}

/* These have no PID, so that they outlive a process that was killed. */
static void put_totals(struct writer *writer, const struct watch_status *status)
{
    begin(writer, "build_info", "Always 1.");
    PUT(writer, NULL, 1, {"version", MEMATTACH_VERSION});
    begin(writer, "processes", "Processes that are watched.");
    PUT(writer, NULL, status->processes.count);
    begin(writer, "incidents_total", "Incidents, saved or not.");
    for (size_t trigger = 0; trigger < TRIGGERS; trigger++)
        PUT(writer, NULL, status->incidents[trigger], {"trigger", trigger_names[trigger]});
    begin(writer, "skipped_incidents_total", "Incidents that the rate limit left unsaved.");
    PUT(writer, NULL, status->skipped_incidents);
    begin(writer, "failures_total", "Failed tries to attach to a process, or to save an incident.");
    PUT(writer, NULL, status->failed_attaches, {"operation", "attach"});
    PUT(writer, NULL, status->failed_saves, {"operation", "save"});
}

struct error *metrics_write(FILE *file, const struct watch_status *status)
{
    struct writer writer = {.file = file};
    put_totals(&writer, status);
    put_identities(&writer, status);
    put_memory(&writer, status);
    put_allocations(&writer, status);
    return writer.error;
}
