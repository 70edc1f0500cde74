/* Reads what the agent counts. The target can write anything there, so all is copied first. */
#pragma once

#include "memattach/model/trace.h"
#include "memattach/tally/contexts.h"

struct trace_reader {
    struct trace_shared *shared;
    struct requests_shared *records;
    struct tally *tally; /* has the names and bytes of their runs; may be null */
    uint64_t
        ended[TRACE_REQUESTS / 64]; /* at the last call, so that the ring has been read since */
    int pid;
    size_t record_words;            /* how many words of the records' bitmaps are in use */
    enum usage_detail usage_detail; /* how much the agent measures of a request */
    /* Asked once requests have ended, since one of them may have loaded a client. May be null. */
    struct clients (*find_clients)(void *context);
    void *context;
    /* One instant on three clocks, from which the rate of the first follows. */
    uint64_t first_tick;
    double first_time, first_wall_time;
};

/* Must come before the agent counts anything. */
void trace_reader_start_clock(struct trace_reader *reader);

/* Lets the agent use only this share of the request records. It too must come before any count. */
void trace_reader_open_records(struct trace_reader *reader, double share);

/* Passes on the requests that have ended, and gives their records back. With `last`, once nothing
 * writes any more, the others too. */
MUST_CHECK struct error *trace_read_requests(struct trace_reader *reader, struct trace *trace,
                                             bool last);
void trace_read_totals(const struct trace_reader *reader, struct trace_counts *counts);
