/* Renders a trace as text or JSON. Failed writes are left in the stream's error flag. */
#pragma once

#include "memattach/model/trace.h"
#include "memattach/report/report.h"

/* One line for each. In text, `is_first` puts the titles above them. */
MUST_CHECK struct error *trace_report_requests(FILE *file, const struct trace_requests *requests,
                                               bool is_first, const struct report_options *options);
/* The totals of a concluded trace, with its endpoints if it has any. */
MUST_CHECK struct error *trace_report_summary(FILE *file, const struct trace *trace,
                                              const struct report_options *options);
