/* Writes each kind of report in the format that the options name. Text and HTML come from a view's
 * document, and the other formats straight from the model. Failed writes are left in the stream's
 * error flag. */
#pragma once

#include "memattach/report/views.h"

/* As text or HTML, whichever the document was made for. Returns any error that it has kept. */
MUST_CHECK struct error *render_document(FILE *file, struct document *document, bool colour);

/* In any format. */
MUST_CHECK struct error *render_profile(FILE *file, const struct profile *profile,
                                        const struct report_options *options);

/* As text, JSON or HTML. `name` says where the heap came from. */
MUST_CHECK struct error *render_snapshot(FILE *file, const struct inventory *inventory,
                                         const char *name, const struct report_options *options);
/* `inventory` is null without a snapshot. */
MUST_CHECK struct error *render_explanation(FILE *file, const struct explanation *explanation,
                                            const struct inventory *inventory,
                                            const struct report_options *options);
MUST_CHECK struct error *render_verdict(FILE *file, const struct verdict *verdict,
                                        const struct report_options *options);

/* As text or JSON. */
MUST_CHECK struct error *render_profile_diff(FILE *file, const struct diff_view *view);
MUST_CHECK struct error *render_snapshot_diff(FILE *file, const struct growth_input *input,
                                              const struct growth *growth,
                                              const struct report_options *options);
MUST_CHECK struct error *render_why(FILE *file, const struct why *why,
                                    const struct report_options *options);
/* The totals of a concluded trace, with its endpoints if it has any. */
MUST_CHECK struct error *render_trace(FILE *file, const struct trace *trace,
                                      const struct report_options *options);
/* One line for each. In text, `is_first` puts the titles above them. */
MUST_CHECK struct error *render_requests(FILE *file, const struct trace_requests *requests,
                                         bool is_first, const struct report_options *options);
