#include "memattach/leaks/capture.h"
#include "memattach/base/scope.h"
#include "memattach/heap/reader.h"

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
    return error_prefix(sink.error ? sink.error : heap_reader_finish(reader),
                        "cannot read the snapshot of process %d: ", process->pid);
}
