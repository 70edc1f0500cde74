#include "memattach/model/tracers.h"

#define FUNCTIONS(...) ((const struct traced_function[]){__VA_ARGS__, {0}})
#define CALL(function, how, ...)                                                                   \
    {                                                                                              \
        .name = function, .measure = how, __VA_ARGS__                                              \
    }
/* A function that is reported under its own name; and one that libc has under several. */
#define MEMORY(function, ...)                                                                      \
    {                                                                                              \
        GROUP_MEMORY, function, FUNCTIONS(CALL(function, __VA_ARGS__))                             \
    }
#define WAIT(function)                                                                             \
    {                                                                                              \
        GROUP_FD, function, FUNCTIONS(CALL(function, MEASURE_WAIT))                                \
    }
#define TRANSFER(function)                                                                         \
    {                                                                                              \
        GROUP_FD, function, FUNCTIONS(CALL(function, MEASURE_TRANSFER))                            \
    }
#define FD(function, how, other)                                                                   \
    {                                                                                              \
        GROUP_FD, function, FUNCTIONS(CALL(function, how), CALL(other, how))                       \
    }
#define CACHE(command)                                                                             \
    {                                                                                              \
        GROUP_MEMCACHE, command,                                                                   \
            FUNCTIONS(CALL("memcached_" command, MEASURE_CACHE_COMMAND, .rank = 2),                \
                      CALL("memcached_" command "_by_key", MEASURE_CACHE_COMMAND, .rank = 1))      \
    }

// clang-format off
const struct tracer tracers[] = {
    /* None of this group may take more than three arguments. */
    MEMORY("malloc", MEASURE_SIZE, .first = 0),
    MEMORY("calloc", MEASURE_PRODUCT, .first = 0, .second = 1),
    MEMORY("realloc", MEASURE_SIZE, .first = 1),
    MEMORY("free", MEASURE_CALLS),
    MEMORY("posix_memalign", MEASURE_SIZE, .first = 2),
    MEMORY("aligned_alloc", MEASURE_SIZE, .first = 1, .is_inner = true), /* of musl's memalign */
    MEMORY("memalign", MEASURE_SIZE, .first = 1),

    FD("read", MEASURE_TRANSFER, "__read_chk"),
    TRANSFER("readv"),
    {GROUP_FD, "pread", FUNCTIONS(
        CALL("pread", MEASURE_TRANSFER), CALL("__pread_chk", MEASURE_TRANSFER),
        CALL("pread64", MEASURE_TRANSFER), CALL("__pread64_chk", MEASURE_TRANSFER))},
    FD("preadv", MEASURE_TRANSFER, "preadv64"),
    TRANSFER("write"),
    TRANSFER("writev"),
    FD("pwrite", MEASURE_TRANSFER, "pwrite64"),
    FD("pwritev", MEASURE_TRANSFER, "pwritev64"),
    FD("recv", MEASURE_TRANSFER, "__recv_chk"),
    FD("recvfrom", MEASURE_TRANSFER, "__recvfrom_chk"),
    TRANSFER("recvmsg"),
    TRANSFER("send"),
    TRANSFER("sendto"),
    TRANSFER("sendmsg"),
    FD("sendfile", MEASURE_TRANSFER, "sendfile64"),
    TRANSFER("copy_file_range"),
    WAIT("connect"),
    FD("accept", MEASURE_WAIT, "accept4"),
    FD("poll", MEASURE_WAIT, "__poll_chk"),
    FD("ppoll", MEASURE_WAIT, "__ppoll_chk"),
    WAIT("select"),
    WAIT("pselect"),
    WAIT("epoll_wait"),
    FD("epoll_pwait", MEASURE_WAIT, "epoll_pwait2"),

    {GROUP_MYSQL, "mysql", FUNCTIONS(
        CALL("mysql_query", MEASURE_QUERY, .first = 1, .rank = 3),
        CALL("mysql_real_query", MEASURE_QUERY, .first = 1, .second = 2, .rank = 2),
        CALL("mysql_send_query", MEASURE_SENT_QUERY, .first = 1, .second = 2, .rank = 1),
        CALL("mysql_read_query_result", MEASURE_ANSWER),
        CALL("mysql_stmt_prepare", MEASURE_PREPARATION, .first = 1, .second = 2),
        CALL("mysql_stmt_execute", MEASURE_STATEMENT, .rank = 1))},

    /* None of these is wrapped. libpq calls back into Ruby with a server's notices, and a Fiber
     * could then be left with a wrapper's frame, where no detach would find it. */
    {GROUP_POSTGRES, "postgres", FUNCTIONS(
        CALL("PQexec", MEASURE_SENT_QUERY, .first = 1, .rank = 2),
        CALL("PQexecParams", MEASURE_SENT_QUERY, .first = 1, .rank = 2),
        CALL("PQexecPrepared", MEASURE_SENT_STATEMENT, .first = 1, .rank = 2),
        CALL("PQsendQuery", MEASURE_SENT_QUERY, .first = 1, .rank = 1),
        CALL("PQsendQueryParams", MEASURE_SENT_QUERY, .first = 1, .rank = 1),
        CALL("PQsendQueryPrepared", MEASURE_SENT_STATEMENT, .first = 1, .rank = 1),
        CALL("PQprepare", MEASURE_NAMED_PREPARATION, .first = 1, .second = 2),
        CALL("PQsendPrepare", MEASURE_NAMED_PREPARATION, .first = 1, .second = 2),
        CALL("PQresultStatus", MEASURE_ANSWER_USED))},

    {GROUP_MEMCACHE, "get", FUNCTIONS(
        CALL("memcached_get", MEASURE_CACHE_GET, .first = 5, .rank = 4),
        CALL("memcached_get_by_key", MEASURE_CACHE_GET, .first = 7, .rank = 3))},
    CACHE("mget"),
    CACHE("set"),
    CACHE("add"),
    CACHE("replace"),
    CACHE("delete"),
    {0},
};
// clang-format on

const char *const group_names[] = {"memory", "fd", "mysql", "postgres", "memcache"};
const char *const query_kind_names[] = {"select", "insert", "update",   "delete",   "with",
                                        "begin",  "commit", "rollback", "prepared", "other"};
const char *const cache_response_names[] = {"success", "notfound", "notstored",
                                            "exists",  "buffered", "other"};
/* As ObjectSpace.count_objects has them. */
const char *const object_type_names[] = {
    [0x01] = "object", "class",   "module",   "float",           "string",         "regexp",
    "array",           "hash",    "struct",   "bignum",          "file",           "data",
    "match",           "complex", "rational", [0x14] = "symbol", [0x1a] = "imemo", "node",
    "iclass"};

static unsigned meters_of(const struct tracer *tracer)
{
    return tracer->group == GROUP_MEMCACHE ? CACHE_RESPONSES
           : tracer->group >= GROUP_MYSQL  ? QUERY_KINDS
                                           : 1;
}

unsigned tracer_meter(const struct tracer *tracer)
{
    unsigned meter = 0;
    for (const struct tracer *earlier = tracers; earlier < tracer; earlier++)
        meter += meters_of(earlier);
    return meter;
}

static void add_meters(struct meter *sum, const struct meter *meters, unsigned count)
{
    for (const struct meter *meter = meters; meter < meters + count; meter++)
        *sum = (struct meter){sum->calls + meter->calls, sum->returns + meter->returns,
                              sum->failures + meter->failures, sum->bytes + meter->bytes,
                              sum->ticks + meter->ticks};
}

struct meter tracer_total(const struct tracer *tracer, const struct trace_counts *counts)
{
    struct meter sum = {0};
    add_meters(&sum, &counts->meters[tracer_meter(tracer)], meters_of(tracer));
    return sum;
}

struct meter group_total(enum tracer_group group, const struct trace_counts *counts)
{
    struct meter sum = {0};
    const struct meter *meters = counts->meters;
    EACH_TRACER (tracer) {
        add_meters(&sum, meters, tracer->group == group ? meters_of(tracer) : 0);
        meters += meters_of(tracer);
    }
    return sum;
}

bool tracer_counts_bytes(const struct tracer *tracer)
{
    enum measure measure = tracer->functions->measure;
    return measure == MEASURE_SIZE || measure == MEASURE_PRODUCT || measure == MEASURE_TRANSFER;
}
