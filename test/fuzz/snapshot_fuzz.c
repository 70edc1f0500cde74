/* Whatever the reader accepts must go through every analysis, and come out as text that fits. */
#include "fuzz.h"
#include "memattach/model/heap_reader.h"
#include "memattach/render/render.h"
#include "rendered.h"

static bool read_heap(struct heap *heap, const uint8_t *data, size_t size)
{
    AUTO(heap_reader_release) struct heap_reader *reader = NULL;
    must(heap_reader_create(&reader, heap, true));
    struct error *error = heap_reader_feed(reader, (const char *)data, size / 2);
    if (!error)
        error = heap_reader_feed(reader, (const char *)data + size / 2, size - size / 2);
    if (!error)
        error = heap_reader_finish(reader);
    return accepted(error);
}

/* The earlier snapshot is the same text without its last line. */
static void put_diff(FILE *file, const struct heap *heap, const uint8_t *data, size_t size,
                     const struct report_options *options)
{
    AUTO(heap_deinit) struct heap earlier = {0};
    AUTO(paths_deinit) struct paths paths = {0};
    AUTO(census_deinit) struct census before = {0};
    AUTO(census_deinit) struct census after = {0};
    AUTO(growth_deinit) struct growth growth = {0};
    const uint8_t *end = memrchr(data, '\n', size - 1);
    bool has_earlier = end && read_heap(&earlier, data, (size_t)(end - data));
    must(census_take(&before, &paths, has_earlier ? &earlier : heap));
    must(census_take(&after, &paths, heap));
    struct growth_input input = {
        &paths, {&before, &after, &after}, .clock = {3, {0, 1, 2}, {0}}, .timeless = size % 3};
    must(growth_init(&growth, &input));
    must(render_snapshot_diff(file, &input, &growth, options));
}

static void write_page(const struct inventory *inventory)
{
    AUTO_FREE char *page = NULL;
    size_t length;
    FILE *file = open_memstream(&page, &length);
    must(render_snapshot(file, inventory, "fuzz", &(struct report_options){.format = REPORT_HTML}));
    (void)fclose(file);
    check_page(page);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const targets[] = {"String", "a.rb:1", "0x80", "(imemo: env)", "Cart"};
    AUTO(heap_deinit) struct heap heap = {0};
    AUTO(inventory_deinit) struct inventory inventory = {0};
    AUTO(why_deinit) struct why why = {0};
    if (!read_heap(&heap, data, size))
        return 0;
    must(inventory_init(&inventory, &heap));
    must(why_init(&why, &heap, targets[size % COUNT_OF(targets)]));

    struct report_options options = {.format = size % 2 ? REPORT_JSON : REPORT_TEXT};
    AUTO_FREE char *text = NULL;
    size_t length;
    FILE *file = open_memstream(&text, &length);
    must(render_snapshot(file, &inventory, "fuzz", &options));
    must(render_why(file, &why, &options));
    put_diff(file, &heap, data, size, &options);
    (void)fclose(file);
    if (options.format == REPORT_TEXT)
        check_lines(text);
    if (size % 3 == 0)
        write_page(&inventory);
    return 0;
}
