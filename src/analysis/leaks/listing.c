/* Collects the findings of all processes, and chooses those that a verdict shows and counts. */
#include "judge.h"
#include "memattach/base/text.h"
#include "memattach/model/source.h"

#include <regex.h>
#include <string.h>

#define MOST_BOUNDED 10
#define MOST_CHURN 3

static bool is_same_text(const char *a, const char *b)
{
    return a && b ? !strcmp(a, b) : a == b;
}

/* Whether two processes have the same fault. */
static bool is_same_fault(const struct finding *a, const struct finding *b)
{
    if (a->path != HEAP_NONE || b->path != HEAP_NONE)
        return a->path == b->path;
    return a->kind == b->kind && a->status != FINDING_CHURN && b->status != FINDING_CHURN &&
           is_same_text(a->subject, b->subject) &&
           (a->kind != KIND_NATIVE || same_cause(&a->cause, &b->cause) ||
            (a->holder_class == b->holder_class && is_same_text(a->c_method, b->c_method)));
}

static struct error *add_to_sum(struct finding *sum, struct finding *more)
{
    finding_size_add(&sum->size, more->size);
    sum->length += more->length;
    sum->length_per_minute += more->length_per_minute;
    sum->new_bytes += more->new_bytes;
    sum->is_filling |= more->is_filling;
    sum->limit.value += more->limit.value;
    if (!sum->cause.file && more->cause.file) {
        sum->cause = more->cause;
        SWAP(sum->stack, more->stack);
    }
    VEC_EACH (part, &more->classes)
        TRY(finding_parts_add(&sum->classes, *part));
    VEC_EACH (part, &more->sites)
        TRY(finding_parts_add(&sum->sites, *part));
    TRY(VEC_PUSH(&sum->histories, *more->histories.items));
    more->histories.count = 0;
    return NULL;
}

struct error *listing_add(struct verdict *verdict, struct findings *findings)
{
    size_t earlier = verdict->findings.count;
    VEC_EACH (finding, findings) {
        struct finding *sum = NULL;
        for (size_t i = 0; i < earlier && !sum; i++)
            if (verdict->findings.items[i].status == finding->status &&
                is_same_fault(&verdict->findings.items[i], finding))
                sum = &verdict->findings.items[i];
        TRY(sum ? add_to_sum(sum, finding) : VEC_PUSH(&verdict->findings, *finding));
        if (!sum)
            *finding = (struct finding){0};
    }
    return NULL;
}

static bool matches(const regex_t *regex, const char *text)
{
    return text && !regexec(regex, text, 0, NULL, 0);
}

static bool matches_place(const regex_t *regex, const struct verdict *verdict, const char *file,
                          uint32_t line)
{
    const char *paths[] = {file, file ? source_of(file, verdict->directory).short_path : NULL};
    for (size_t i = 0; file && i < COUNT_OF(paths); i++) {
        AUTO_FREE char *place = text_format("%s:%u", paths[i], line);
        if (matches(regex, paths[i]) || matches(regex, place))
            return true;
    }
    return false;
}

/* Only what the finding is about counts. Every stack passes through the framework, and most holders
 * have some Strings below them. */
static bool is_ignored(const regex_t *regex, const struct verdict *verdict,
                       const struct finding *finding)
{
    const char *texts[] = {finding_kind_names[finding->kind],
                           finding->holder,
                           finding->subject,
                           finding->c_method,
                           finding->cause.method,
                           finding->is_native ? finding->holder_class : NULL};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (matches(regex, texts[i]))
            return true;
    const struct finding_part *site = finding->sites.count ? finding->sites.items : NULL;
    return matches_place(regex, verdict, finding->cause.file, finding->cause.line) ||
           (site && (matches(regex, site->class_name) ||
                     matches_place(regex, verdict, site->file, site->line)));
}

static struct error *apply_options(struct verdict *verdict, const struct judge_options *options)
{
    regex_t regex;
    if (options->ignore && regcomp(&regex, options->ignore, REG_EXTENDED | REG_NOSUB))
        return error_of(ERROR_USAGE, "'%s' is not a POSIX extended regular expression",
                        options->ignore);
    VEC_EACH (finding, &verdict->findings) {
        bool is_slow = options->least_per_minute > 0 &&
                       finding->size.bytes_per_minute < options->least_per_minute;
        if (finding_is_suspect(finding) &&
            (is_slow || (options->ignore && is_ignored(&regex, verdict, finding))))
            finding->status = FINDING_IGNORED;
    }
    if (options->ignore)
        regfree(&regex);
    return NULL;
}

static void set_outcomes(struct verdict *verdict, const struct finding *finding)
{
    enum outcome outcome =
        finding->status == FINDING_GROWING ? OUTCOME_GROWING : OUTCOME_INCONCLUSIVE;
    VEC_EACH (history, &finding->histories)
        VEC_EACH (process, &verdict->processes)
            if (process->history.pid == history->pid)
                process->outcome = MAX(process->outcome, outcome);
}

static int compare_parts_by_growth(const void *left, const void *right)
{
    const struct finding_part *a = left, *b = right;
    return COMPARE(b->size.bytes_per_minute, a->size.bytes_per_minute);
}

static int compare_parts_by_size(const void *left, const void *right)
{
    const struct finding_part *a = left, *b = right;
    return COMPARE(b->size.bytes, a->size.bytes);
}

static double weight_of(const struct finding *finding)
{
    return finding->status == FINDING_CHURN     ? finding->allocated_per_minute
           : finding->status == FINDING_BOUNDED ? (double)finding->new_bytes
                                                : finding->size.bytes_per_minute;
}

static int compare_findings(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;
    if (a->status != b->status)
        return COMPARE(a->status, b->status);
    return a->is_filling != b->is_filling ? COMPARE(b->is_filling, a->is_filling)
                                          : COMPARE(weight_of(b), weight_of(a));
}

/* Processes may give one fault different statuses, and only the worst is listed. */
static bool is_worth_showing(const struct verdict *verdict, const struct finding *finding,
                             size_t kept, size_t rank)
{
    if (finding->is_duplicate || (finding->status == FINDING_CHURN && rank >= MOST_CHURN) ||
        (finding->status == FINDING_BOUNDED && rank >= MOST_BOUNDED))
        return false;
    for (size_t i = 0; i < kept && verdict->findings.items[i].status < finding->status; i++)
        if (is_same_fault(&verdict->findings.items[i], finding))
            return false;
    return true;
}

struct error *listing_finish(struct verdict *verdict, const struct judge_options *options)
{
    VEC_EACH (finding, &verdict->findings) {
        int (*order)(const void *, const void *) =
            finding_is_suspect(finding) ? compare_parts_by_growth : compare_parts_by_size;
        VEC_SORT(&finding->classes, order);
        VEC_SORT(&finding->sites, order);
    }
    TRY(apply_options(verdict, options));
    VEC_SORT(&verdict->findings, compare_findings);
    size_t kept = 0, counts[FINDING_CHURN + 1] = {0};
    VEC_EACH (finding, &verdict->findings) {
        if (finding_is_suspect(finding))
            set_outcomes(verdict, finding);
        if (!is_worth_showing(verdict, finding, kept, counts[finding->status])) {
            finding_deinit(finding);
            continue;
        }
        counts[finding->status]++;
        if (finding->status == FINDING_GROWING)
            verdict->explained_per_minute += finding->size.bytes_per_minute;
        verdict->findings.items[kept++] = *finding;
    }
    verdict->findings.count = kept;
    verdict->growing_findings = counts[FINDING_GROWING];
    return NULL;
}
