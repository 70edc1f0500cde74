#include "memattach/model/incident.h"
#include "../verdict/schema.h"
#include "memattach/base/scope.h"
#include "memattach/base/text.h"

#include <string.h>

const char *const trigger_names[TRIGGERS] = {[TRIGGER_GROWTH] = "growth",
                                             [TRIGGER_JUMP] = "jump",
                                             [TRIGGER_LIMIT] = "limit",
                                             [TRIGGER_KILLED] = "killed"};

static int compare_runs(const void *left, const void *right)
{
    return COMPARE(((const struct incident_run *)right)->bytes,
                   ((const struct incident_run *)left)->bytes);
}

void incident_sort_runs(struct incident_runs *runs, size_t most)
{
    VEC_SORT(runs, compare_runs);
    runs->count = MIN(runs->count, most);
}

void incident_clear_causes(struct incident *incident)
{
    VEC_EACH (cause, &incident->causes)
        vec_deinit(&cause->stack);
    vec_deinit(&incident->causes);
    incident->explained_bytes = 0;
}

void incident_deinit(struct incident *incident)
{
    incident_clear_causes(incident);
    vec_deinit(&incident->under_way);
    vec_deinit(&incident->recent);
    vec_deinit(&incident->warnings);
    vec_deinit(&incident->timeline);
    verdict_deinit(&incident->verdict);
    json_decref(incident->saved_verdict);
    intern_deinit(&incident->strings);
    *incident = (struct incident){0};
}

struct error *incident_text(struct incident *incident, const char *text, const char **copy)
{
    *copy = NULL;
    if (!text)
        return NULL;
    AUTO_FREE char *valid = text_to_utf8(text, strlen(text));
    return valid ? intern_string(&incident->strings, valid, copy) : error_no_memory();
}

struct error *incident_warn(struct incident *incident, const char *code, const char *message)
{
    struct profile_warning warning;
    TRY(incident_text(incident, code, &warning.code));
    VEC_EACH (known, &incident->warnings)
        if (known->code == warning.code)
            return NULL;
    TRY(incident_text(incident, message, &warning.message));
    return VEC_PUSH(&incident->warnings, warning);
}

struct error *incident_set_verdict(struct incident *incident, json_t *saved)
{
    TRY(verdict_from_json(saved, &incident->verdict));
    incident->saved_verdict = json_incref(saved);
    return NULL;
}
