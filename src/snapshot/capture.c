#include "memattach/base/scope.h"
#include "memattach/model/heap_reader.h"
#include "memattach/os/proc/headroom.h"
#include "memattach/snapshot/snapshot.h"

/* The memory to link the graph and search it, beyond what the graph takes once it is read. */
#define ANALYSIS_BYTES_PER_OBJECT 48

struct sink {
    struct heap_reader *reader;
    struct error *error;
};

static ssize_t feed(void *cookie, const char *bytes, size_t size)
{
    struct sink *sink = cookie;
    if (!sink->error)
        sink->error = heap_reader_feed(sink->reader, bytes, size);
    return sink->error ? 0 : (ssize_t)size;
}

/* In the target's own container, the memory that we take could get the target OOM-killed. */
static struct error *finish_if_affordable(struct heap_reader *reader, uint64_t objects)
{
    struct cgroup cgroup;
    struct headroom headroom;
    uint64_t needed = objects * ANALYSIS_BYTES_PER_OBJECT + HEADROOM_LEAST_RESERVE;
    cgroup_find(&cgroup, getpid(), "memory");
    TRY(headroom_measure(&cgroup, &headroom));
    if (headroom.bytes >= needed)
        return heap_reader_finish(reader);
    return error_new("memattach needs %.0f MB more to analyse it, and has only %.0f MB to spare. "
                     "Save a snapshot with `memattach heap`, and read it on another machine",
                     (double)needed / 1e6, (double)headroom.bytes / 1e6);
}

struct error *capture_heap(const struct process *process, struct attachment *attachment,
                           const struct snapshot_options *options, struct heap *heap,
                           struct snapshot_result *result)
{
    AUTO(heap_reader_release) struct heap_reader *reader = NULL;
    TRY(heap_reader_create(&reader, heap, options->strings));
    struct sink sink = {.reader = reader};
    FILE *stream = fopencookie(&sink, "w", (cookie_io_functions_t){.write = feed});
    if (!stream)
        return error_no_memory();
    struct error *error = snapshot_take(process, attachment, options, stream, result);
    (void)fclose(stream);
    if (error && !sink.error)
        return error;
    error_destroy(error);
    return error_prefix(sink.error ? sink.error : finish_if_affordable(reader, result->objects),
                        "cannot read the snapshot of process %d: ", process->pid);
}
