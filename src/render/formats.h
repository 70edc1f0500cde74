/* The writers that render.c chooses among. */
#pragma once

#include "memattach/render/render.h"

/* From a document. */
MUST_CHECK struct error *write_text(FILE *file, const struct block *root, bool colour);
/* The same without colour, into a malloc'ed string, which is to be freed also after an error. */
MUST_CHECK struct error *write_text_to_memory(const struct block *root, char **text);
MUST_CHECK struct error *write_html(FILE *file, const struct block *root);

/* From a model. */
MUST_CHECK struct error *write_pprof(FILE *file, const struct profile_view *view);
MUST_CHECK struct error *write_collapsed(FILE *file, const struct profile_view *view);
MUST_CHECK struct error *write_speedscope(FILE *file, const struct profile_view *view);
MUST_CHECK struct error *write_requests_text(FILE *file, const struct trace_requests *requests,
                                             bool is_first, bool colour);

MUST_CHECK struct error *write_profile_diff_json(FILE *file, const struct diff_view *view);
MUST_CHECK struct error *write_snapshot_json(FILE *file, const struct inventory *inventory,
                                             const struct report_options *options);
/* The members from "warnings" on. It takes the reference of `warnings`, and adds the snapshot's. */
void put_snapshot_members(struct json_stream *stream, const struct inventory *inventory,
                          json_t *warnings, const struct report_options *options);
MUST_CHECK struct error *write_explanation_json(FILE *file, const struct explanation *explanation,
                                                const struct inventory *inventory,
                                                const struct report_options *options);
MUST_CHECK struct error *write_snapshot_diff_json(FILE *file, const struct growth_input *input,
                                                  const struct growth *growth,
                                                  const struct report_options *options);
MUST_CHECK struct error *write_why_json(FILE *file, const struct why *why,
                                        const struct report_options *options);
MUST_CHECK struct error *write_trace_json(FILE *file, const struct trace_summary *summary,
                                          const struct report_options *options);
MUST_CHECK struct error *write_request_json(FILE *file, const struct trace_request *request);
