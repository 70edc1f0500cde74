/* Each view builds one report from a model, in the root of a document. Text and HTML are made from
 * that, so each sentence and table is written here, once. */
#pragma once

#include "memattach/analysis/growth.h"
#include "memattach/analysis/why.h"
#include "memattach/model/explanation.h"
#include "memattach/model/trace.h"
#include "memattach/model/verdict.h"
#include "memattach/report/document.h"
#include "memattach/report/profile_view.h"

void view_profile(struct block *root, const struct profile *profile,
                  const struct report_options *options);
void view_profile_diff(struct block *root, const struct diff_view *view);
/* `name` says where the heap came from. */
void view_snapshot(struct block *root, const struct inventory *inventory, const char *name,
                   const struct report_options *options);
/* `inventory` is null without a snapshot. */
void view_explanation(struct block *root, const struct explanation *explanation,
                      const struct inventory *inventory, const struct report_options *options);
void view_snapshot_diff(struct block *root, const struct growth_input *input,
                        const struct growth *growth, const struct report_options *options);
void view_why(struct block *root, const struct why *why, const struct report_options *options);
void view_verdict(struct block *root, const struct verdict *verdict,
                  const struct report_options *options);
void view_trace(struct block *root, const struct trace_summary *summary,
                const struct report_options *options);

/* All of a snapshot's report that follows the parts of RSS. */
void add_snapshot(struct block *root, const struct inventory *inventory,
                  const struct report_options *options);
struct memory_sentence workers_warning(const struct explanation *explanation);
/* "the snapshot", or "the 2nd snapshot" among several. */
const char *snapshot_name(size_t index, size_t count);
/* A warning for each thing that the snapshot lacks. */
void add_gaps(struct block *summary, const struct heap_gaps *gaps, const char *name);
