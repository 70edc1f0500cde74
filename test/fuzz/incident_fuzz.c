/* Whatever loads as an incident must stay text in a terminal and in a page, and must load again
 * once it is saved. */
#include "fuzz.h"
#include "memattach/render/incident.h"
#include "rendered.h"

#include <sys/mman.h>

static char *render(const struct incident *incident, enum report_format format)
{
    char *text = NULL;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    must(render_incident(file, incident, &(struct report_options){.format = format}));
    REQUIRE(!fclose(file));
    return text;
}

static bool load(const void *data, size_t size, struct incident *incident)
{
    int fd = memfd_create("incident", MFD_CLOEXEC);
    REQUIRE(pwrite(fd, data, size, 0) == (ssize_t)size);
    gzFile file = gzdopen(fd, "r");
    bool loaded = incident_file_is_next(file) && accepted(incident_load(file, incident));
    gzclose(file);
    return loaded;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(incident_deinit) struct incident incident = {0};
    AUTO(incident_deinit) struct incident again = {0};
    if (!load(data, size, &incident))
        return 0;
    AUTO_FREE char *text = render(&incident, REPORT_TEXT);
    check_lines(text);
    AUTO_FREE char *page = render(&incident, REPORT_HTML);
    check_page(page);
    AUTO_FREE char *saved = render(&incident, REPORT_JSON);
    REQUIRE(load(saved, strlen(saved), &again) && again.causes.count == incident.causes.count);
    return 0;
}
