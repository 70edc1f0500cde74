#include "memattach/base/scope.h"
#include "memattach/base/text.h"
#include "memattach/protocol/ruby_values.h"
#include "state.h"

/* Any client can make up routes, and must not use up the names that jobs and actions need. */
#define ROUTE_LIMIT 5000
#define CONTEXT_LIMIT 10000
#define TASK_NAME_BYTES 200

void tally_set_context_options(struct tally *tally, struct context_options options)
{
    tally->contexts.options = options;
}

void contexts_deinit(struct contexts *contexts)
{
    intern_deinit(&contexts->names);
    vec_deinit(&contexts->list);
    endpoints_deinit(&contexts->routes);
}

/* The requests that may yet reach an action, on a route where only some do. Each counts in the
 * interval that decides it. */
static uint64_t undecided_runs(const struct contexts *contexts, uint32_t route)
{
    const struct context *context = &contexts->list.items[route];
    uint64_t count = 0;
    for (size_t id = 1; context->has_reached_action && context->is_ambiguous && id <= RING_RUNS;
         id++)
        count += contexts->runs[id].route == route;
    return count;
}

void contexts_start_interval(struct contexts *contexts)
{
    VEC_EACH (context, &contexts->list)
        context->runs = context->passed_on = context->largest_peak = 0;
    for (uint32_t id = 1; id < contexts->list.count; id++)
        contexts->list.items[id].runs = undecided_runs(contexts, id);
}

static struct error *add_context(struct contexts *contexts, const char *name, bool is_job,
                                 uint32_t *id)
{
    TRY(VEC_RESERVE(&contexts->list, contexts->list.count + 1));
    TRY(intern(&contexts->names, name, strlen(name), id));
    return *id == contexts->list.count
               ? VEC_PUSH(&contexts->list, (struct context){.is_job = is_job})
               : NULL;
}

static struct error *find_context(struct contexts *contexts, const char *name, enum run_kind kind,
                                  uint32_t *id)
{
    if (!contexts->list.count) {
        TRY(add_context(contexts, "", false, id));
        TRY(add_context(contexts, OTHER_CONTEXTS, false, id));
    }
    bool is_job = kind != RUN_REQUEST && kind != RUN_ACTION;
    bool fits = contexts->list.count < (kind == RUN_REQUEST ? ROUTE_LIMIT : CONTEXT_LIMIT) ||
                intern_find(&contexts->names, name, strlen(name), id);
    return add_context(contexts, fits && *name ? name : OTHER_CONTEXTS, is_job, id);
}

/* Appends the contents of a String, if that is what `value` is. */
static bool read_string(const struct tally *tally, uint64_t value, char *text)
{
    const struct memory *memory = tally->contexts.options.memory;
    uint64_t slot[SMALLEST_SLOT / 8];
    if (!ruby_is_object(&tally->layout, value) || !memory_read(memory, value, slot, sizeof(slot)) ||
        (slot[0] & TYPE_MASK) != TYPE_STRING)
        return false;
    struct ruby_contents contents = ruby_string_contents(&tally->layout, value, slot);
    size_t length = MIN(contents.length, TASK_NAME_BYTES);
    text[length] = '\0';
    return memory_read(memory, contents.address, text, length);
}

/* The name is a Rake::Task's first instance variable. Those are in its slot, or behind a pointer in
 * one of the slot's first two fields. */
static char *name_of_task(const struct tally *tally, uint64_t task)
{
    const struct memory *memory = tally->contexts.options.memory;
    uint64_t slot[SMALLEST_SLOT / 8], first;
    char name[TASK_NAME_BYTES + 1];
    bool found = memory && memory_read(memory, task, slot, sizeof(slot)) &&
                 (read_string(tally, slot[2], name) ||
                  (memory_word(memory, slot[2], &first) && read_string(tally, first, name)) ||
                  (memory_word(memory, slot[3], &first) && read_string(tally, first, name)));
    return found ? text_format("rake %s", name) : strdup("rake");
}

static struct error *name_run(struct tally *tally, const struct ring_definition *definition,
                              const char *texts, char **name)
{
    const char *owner = texts + definition->lengths[RING_FILE];
    const char *label = owner + definition->lengths[RING_CLASS];
    int owner_length = definition->lengths[RING_CLASS], length = definition->lengths[RING_LABEL];
    const char *anonymous = owner_length ? "" : "(anonymous)";
    struct endpoint *route;
    uint64_t task = 0;
    switch (definition->type) {
    case RUN_REQUEST:
        TRY(endpoints_find_route(&tally->contexts.routes, label, (size_t)length,
                                 tally->contexts.options.shows_secrets, &route));
        *name = strdup(route->name);
        break;
    case RUN_ACTION:
    case RUN_JOB:
        *name = text_format("%s%.*s%s%.*s", anonymous, owner_length, owner, length ? "#" : "",
                            length, label);
        break;
    default:
        memcpy(&task, label, MIN((size_t)length, sizeof(task)));
        *name = name_of_task(tally, task);
    }
    return *name ? NULL : error_no_memory();
}

static void raise_peak(struct contexts *contexts, struct open_run *run)
{
    struct context *context = &contexts->list.items[run->charged_to];
    run->peak_bytes = MAX(run->peak_bytes, run->live_bytes);
    context->largest_peak = MAX(context->largest_peak, run->live_bytes);
}

static void reach_action(struct contexts *contexts, struct open_run *run, uint32_t action)
{
    struct context *list = contexts->list.items, *route = &list[run->route];
    if (!run->route)
        return;
    route->has_reached_action = true;
    route->is_ambiguous |= route->action && route->action != action;
    route->action = route->is_ambiguous || action == run->route ? 0 : action;
    /* One that began in an earlier interval was counted there. */
    list[action].runs += route->runs != 0;
    route->runs -= route->runs != 0;
    route->passed_on += run->charged_to == run->route;
    run->counted_in = run->charged_to = action;
    run->route = 0;
    raise_peak(contexts, run);
}

/* For a request that has ended. If it has reached no action, its route has no usual one. */
static void end_routing(struct contexts *contexts, struct open_run *run)
{
    if (!run->route)
        return;
    contexts->list.items[run->route].is_ambiguous = true;
    contexts->list.items[run->route].action = 0;
    run->route = 0;
}

static void forget_run(struct contexts *contexts, struct open_run *run)
{
    end_routing(contexts, run);
    *run = (struct open_run){.serial = run->serial + (1U << RUN_ID_BITS)};
}

struct error *define_run(struct tally *tally, const struct ring_definition *definition,
                         const char *texts)
{
    struct contexts *contexts = &tally->contexts;
    enum run_kind kind = definition->type;
    if (!definition->id || definition->id > RING_RUNS || kind > RUN_UNROUTED)
        return ring_corrupt("invalid request or job");
    struct open_run *run = &contexts->runs[definition->id];
    if (kind == RUN_UNROUTED) {
        end_routing(contexts, run);
        return NULL;
    }
    AUTO_FREE char *name = NULL;
    uint32_t id = 0;
    TRY(name_run(tally, definition, texts, &name));
    TRY(find_context(contexts, name, kind, &id));
    if (kind == RUN_ACTION) {
        reach_action(contexts, run, id);
        return NULL;
    }
    forget_run(contexts, run);
    struct context *context = &contexts->list.items[id];
    context->runs += kind != RUN_RESUMED_TASK;
    run->counted_in = id;
    run->charged_to = context->action ? context->action : id;
    run->route = kind == RUN_REQUEST ? id : 0;
    return NULL;
}

/* An owned block keeps the serial where an object has its generation. */
static uint32_t serial_of(const struct open_run *run, uint64_t id)
{
    return (run->serial | (uint32_t)id) & ~ALLOCATED_EARLIER;
}

uint32_t credit_run(struct contexts *contexts, uint64_t id, uint64_t bytes)
{
    struct open_run *run = run_with_id(contexts, id);
    if (!run->counted_in)
        return 0;
    run->live_bytes += bytes;
    raise_peak(contexts, run);
    return serial_of(run, id);
}

void debit_run(struct contexts *contexts, uint32_t serial, uint64_t bytes)
{
    uint32_t id = serial % (1U << RUN_ID_BITS);
    struct open_run *run = run_with_id(contexts, id);
    if (id && serial_of(run, id) == (serial & ~ALLOCATED_EARLIER))
        run->live_bytes = EXCESS(run->live_bytes, bytes);
}

struct run_facts tally_take_run(struct tally *tally, uint32_t id)
{
    struct contexts *contexts = &tally->contexts;
    struct open_run *run = run_with_id(contexts, id);
    if (!run->counted_in)
        return (struct run_facts){0};
    struct run_facts facts = {intern_key(&contexts->names, run->counted_in),
                              contexts->list.items[run->counted_in].is_job, run->allocated_bytes,
                              MIN(run->peak_bytes, run->allocated_bytes)};
    forget_run(contexts, run);
    return facts;
}

const char *context_name(const struct contexts *contexts, uint32_t context)
{
    uint32_t action = contexts->list.items[context].action;
    return intern_key(&contexts->names, action ? action : context);
}

struct error *fill_contexts(const struct contexts *contexts, struct profile *profile)
{
    for (uint32_t id = 1; id < contexts->list.count; id++) {
        const struct context *each = &contexts->list.items[id];
        struct profile_context context = {
            .is_job = each->is_job, .count = each->runs, .largest_peak_bytes = each->largest_peak};
        uint64_t undecided = undecided_runs(contexts, id);
        context.count = EXCESS(context.count, undecided);
        TRY(profile_text(profile, context_name(contexts, id), &context.name));
        context.passed_on = each->action ? 0 : each->passed_on;
        if (profile_context_runs(&context) || context.largest_peak_bytes || context.is_job)
            TRY(profile_add_context(profile, context));
    }
    return NULL;
}
