#include "formats.h"
#include "memattach/model/profile_file.h"

static struct error *take_error(struct document *document)
{
    struct error *error = document->error;
    document->error = NULL;
    return error;
}

struct error *render_document(FILE *file, struct document *document, bool colour)
{
    TRY(take_error(document));
    return document->root.media & IN_HTML ? write_html(file, &document->root)
                                          : write_text(file, &document->root, colour);
}

struct error *render_profile(FILE *file, const struct profile *profile,
                             const struct report_options *options)
{
    if (options->format == REPORT_JSON)
        return profile_save(file, profile, options->sort);
    if (options->format == REPORT_TEXT || options->format == REPORT_HTML) {
        AUTO(document_deinit) struct document document = {0};
        view_profile(document_init(&document, options->format), profile, options);
        return render_document(file, &document, options->colour);
    }
    AUTO(profile_view_deinit) struct profile_view view = {0};
    TRY(profile_view_init(&view, profile, options));
    return options->format == REPORT_PPROF       ? write_pprof(file, &view)
           : options->format == REPORT_COLLAPSED ? write_collapsed(file, &view)
                                                 : write_speedscope(file, &view);
}

struct error *render_profile_diff(FILE *file, const struct diff_view *view)
{
    const struct report_options *options = view->after.options;
    if (options->format == REPORT_JSON)
        return write_profile_diff_json(file, view);
    AUTO(document_deinit) struct document document = {0};
    view_profile_diff(document_init(&document, REPORT_TEXT), view);
    return render_document(file, &document, options->colour);
}

struct error *render_snapshot(FILE *file, const struct inventory *inventory, const char *name,
                              const struct report_options *options)
{
    if (options->format == REPORT_JSON)
        return write_snapshot_json(file, inventory, options);
    AUTO(document_deinit) struct document document = {0};
    view_snapshot(document_init(&document, options->format), inventory, name, options);
    return render_document(file, &document, options->colour);
}

struct error *render_explanation(FILE *file, const struct explanation *explanation,
                                 const struct inventory *inventory,
                                 const struct report_options *options)
{
    if (options->format == REPORT_JSON)
        return write_explanation_json(file, explanation, inventory, options);
    AUTO(document_deinit) struct document document = {0};
    view_explanation(document_init(&document, options->format), explanation, inventory, options);
    return render_document(file, &document, options->colour);
}

struct error *render_snapshot_diff(FILE *file, const struct growth_input *input,
                                   const struct growth *growth,
                                   const struct report_options *options)
{
    if (options->format == REPORT_JSON)
        return write_snapshot_diff_json(file, input, growth, options);
    AUTO(document_deinit) struct document document = {0};
    view_snapshot_diff(document_init(&document, REPORT_TEXT), input, growth, options);
    return render_document(file, &document, options->colour);
}

struct error *render_why(FILE *file, const struct why *why, const struct report_options *options)
{
    if (options->format == REPORT_JSON)
        return write_why_json(file, why, options);
    AUTO(document_deinit) struct document document = {0};
    view_why(document_init(&document, REPORT_TEXT), why, options);
    return render_document(file, &document, options->colour);
}

struct error *render_verdict(FILE *file, const struct verdict *verdict,
                             const struct report_options *options)
{
    AUTO(document_deinit) struct document document = {0};
    view_verdict(document_init(&document, options->format), verdict, options);
    if (options->format != REPORT_JSON)
        return render_document(file, &document, options->colour);
    AUTO_FREE char *text = NULL;
    TRY(take_error(&document));
    TRY(write_text_to_memory(&document.root, &text));
    return verdict_save(file, verdict, rows_shown(options, verdict->findings.count), text);
}

struct error *render_trace(FILE *file, const struct trace *trace,
                           const struct report_options *options)
{
    AUTO(trace_summary_deinit) struct trace_summary summary = {0};
    TRY(trace_summary_init(&summary, trace));
    if (options->format == REPORT_JSON)
        return write_trace_json(file, &summary, options);
    if (trace->requests) /* their lines may be just above */
        (void)fputc('\n', file);
    AUTO(document_deinit) struct document document = {0};
    view_trace(document_init(&document, REPORT_TEXT), &summary, options);
    return render_document(file, &document, options->colour);
}

struct error *render_requests(FILE *file, const struct trace_requests *requests, bool is_first,
                              const struct report_options *options)
{
    if (options->format != REPORT_JSON)
        return write_requests_text(file, requests, is_first, options->colour);
    VEC_EACH (request, requests)
        TRY(write_request_json(file, request));
    return NULL;
}
