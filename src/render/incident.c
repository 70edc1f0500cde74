#include "memattach/render/incident.h"
#include "memattach/render/render.h"

struct error *render_incident(FILE *file, const struct incident *incident,
                              const struct report_options *options)
{
    if (options->format == REPORT_JSON) {
        AUTO_FREE char *summary = incident_summary(incident);
        return summary ? incident_save(file, incident, summary) : error_no_memory();
    }
    AUTO(document_deinit) struct document document = {0};
    view_incident(document_init(&document, options->format), incident, options);
    return render_document(file, &document, options->colour);
}
