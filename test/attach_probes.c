/* Usage: attach_probes PID SAMPLE_RATE PROBE...
 * Attaches a combination of probes that no command offers, until its standard input ends. Then it
 * prints what they counted, as JSON. */
#include "memattach/base/scope.h"
#include "memattach/cli/notice.h"
#include "memattach/model/json_stream.h"
#include "memattach/model/trace.h"
#include "memattach/probes/probes.h"
#include "memattach/session/session.h"

#include <poll.h>
#include <string.h>

#define TICK_MILLISECONDS 100
#define STACK_RATE 100

static json_t *profile_to_json(const struct profile *profile)
{
    json_t *sites = json_array(), *warnings = json_array();
    VEC_EACH (site, &profile->sites)
        sites = json_appended(sites,
                              json_pack("{ss si ss ss? sI sI sI}", "file", site->file, "line",
                                        site->line, "class", site->class_name, "context",
                                        site->context, "allocated", site->counts.allocated, "live",
                                        site->counts.live, "live_bytes", site->counts.live_bytes));
    VEC_EACH (warning, &profile->warnings)
        warnings = json_appended(warnings, json_warning(warning->code, warning->message));
    return json_pack("{ss sI sI so so}", "hook_style", profile->hook_style, "allocated",
                     profile->totals.allocated, "vm_allocated", profile->vm_allocated, "sites",
                     sites, "warnings", warnings);
}

static json_t *trace_to_json(const struct trace *trace)
{
    struct trace_process sum;
    trace_sum(trace, &sum);
    json_t *calls = json_pack("{sI sI}", "objects", trace_objects(&sum.span.counts), "requests",
                              trace->requests);
    EACH_TRACER (tracer) {
        struct meter total = tracer_total(tracer, &sum.span.counts);
        calls = json_joined(calls, json_pack("{s{sI sI}}", tracer->name, "calls", total.calls,
                                             "bytes", total.bytes));
    }
    return calls;
}

static struct error *run(int pid, uint32_t sample_rate, char **names)
{
    static const struct probe_ops *const probes[] = {&objects_probe, &malloc_probe, &calls_probe,
                                                     &context_probe, &requests_probe};
    AUTO(trace_release) struct trace *trace = NULL;
    AUTO(session_release) struct session *session = NULL;
    AUTO(profile_release) struct profile *profile = NULL;
    struct settings settings = {.sample_rate = sample_rate,
                                .stack_rate = STACK_RATE,
                                .samples_refills = true,
                                .notify = notice};
    TRY(trace_create(&trace, true));
    for (size_t i = 0; i < PROBE_LIMIT && names[i]; i++)
        for (size_t kind = 0; kind < COUNT_OF(probes); kind++)
            if (!strcmp(names[i], probes[kind]->part))
                settings.probes[i] = (struct probe_choice){probes[kind], trace};

    TRY(session_create(&session, &settings));
    TRY(session_attach(session, &pid, 1));
    notice("attached");
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    while (session_tick(session) && !poll(&input, 1, TICK_MILLISECONDS))
        continue;
    TRY(session_finish(session));
    TRY(session_profile(session, false, &profile));

    json_auto_t *result = json_pack("{so so? so}", "objects", profile_to_json(profile), "malloc",
                                    profile->native ? profile_to_json(profile->native) : NULL,
                                    "calls", trace_to_json(trace));
    return json_dumpf(result, stdout, 0) ? error_no_memory() : NULL;
}

int main(int count, char **arguments)
{
    struct error *error = count > 3 ? run((int)strtol(arguments[1], NULL, 10),
                                          (uint32_t)strtoul(arguments[2], NULL, 10), arguments + 3)
                                    : error_new("usage: attach_probes PID SAMPLE_RATE PROBE...");
    bool failed = error;
    notice_error(error);
    return failed;
}
