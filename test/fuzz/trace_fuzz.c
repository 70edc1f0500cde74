/* The input is what a target has written into the records of its requests, and into its counts.
 * Whatever that is, each report must come out as text or as valid JSON. */
#include "fuzz.h"
#include "memattach/probes/trace_reader.h"
#include "memattach/render/render.h"

#include <jansson.h>
#include <string.h>

#define RECORDS 4

static struct trace_shared shared;
static struct requests_shared records;

/* Each record gets a share of the input for its start, which has its line, and for its counts. */
static void fill(const uint8_t *data, size_t size)
{
    size_t share = size / RECORDS;
    for (size_t i = 0; i < RECORDS; i++) {
        struct request_record *record = &records.requests[i];
        memcpy(record, data + i * share, MIN(share, sizeof(*record)));
        memcpy(&record->counts, data + i * share, MIN(share, sizeof(record->counts)));
    }
    memset(&shared.counts[TRACE_THREADS], 0, sizeof(shared.counts[0]));
    memcpy(&shared.counts[TRACE_THREADS], data, MIN(size, sizeof(shared.counts[0])));
    records.taken[0] = (1 << RECORDS) - 1;
    records.ended[0] = size % (1 << RECORDS);
}

static void render(const struct trace *trace, const struct trace_requests *requests,
                   enum report_format format)
{
    AUTO_FREE char *text = NULL;
    size_t size = 0;
    FILE *file = open_memstream(&text, &size);
    struct report_options options = {.format = format, .top = 2};
    must(render_requests(file, requests, true, &options));
    must(render_trace(file, trace, &options));
    REQUIRE(!fclose(file));
    for (size_t i = 0; i < size; i++)
        REQUIRE(text[i] == '\n' || (unsigned char)text[i] >= ' ');

    size_t documents = 0;
    json_error_t where;
    for (size_t at = 0; format == REPORT_JSON && at + 1 < size; at += (size_t)where.position) {
        json_t *json = json_loadb(text + at, size - at, JSON_DISABLE_EOF_CHECK, &where);
        REQUIRE(json_is_object(json));
        json_decref(json);
        documents++;
    }
    REQUIRE(format != REPORT_JSON || documents == requests->count + 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(trace_release) struct trace *trace = NULL;
    AUTO(vec_deinit) struct trace_requests requests = {0};
    struct trace_reader reader = {
        .shared = &shared, .records = &records, .usage_detail = USAGE_OF_THREAD};
    struct trace_process process = {0};
    must(trace_create(&trace, true));
    trace_reader_start_clock(&reader);
    fill(data, size);

    trace_reader_open_records(&reader, 1);
    must(trace_read_requests(&reader, trace, true));
    trace_read_totals(&reader, &process.span.counts);
    must(VEC_PUSH(&trace->processes, process));
    trace_take_requests(trace, &requests);
    REQUIRE(requests.count <= RECORDS && !records.taken[0] && !records.ended[0]);
    render(trace, &requests, REPORT_TEXT);
    render(trace, &requests, REPORT_JSON);
    return 0;
}
