/* Whatever loads as a leak verdict must stay text in a terminal and in a page, and must load again
 * once it is saved. */
#include "fuzz.h"
#include "memattach/render/render.h"
#include "rendered.h"

#include <sys/mman.h>

static char *render(const struct verdict *verdict, enum report_format format)
{
    char *text = NULL;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    must(render_verdict(file, verdict, &(struct report_options){.format = format}));
    REQUIRE(!fclose(file));
    return text;
}

static bool load(const void *data, size_t size, struct verdict *verdict)
{
    int fd = memfd_create("verdict", MFD_CLOEXEC);
    REQUIRE(pwrite(fd, data, size, 0) == (ssize_t)size);
    gzFile file = gzdopen(fd, "r");
    bool loaded = verdict_file_is_next(file) && accepted(verdict_load(file, verdict));
    gzclose(file);
    return loaded;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(verdict_deinit) struct verdict verdict = {0};
    AUTO(verdict_deinit) struct verdict again = {0};
    if (!load(data, size, &verdict))
        return 0;
    AUTO_FREE char *text = render(&verdict, REPORT_TEXT);
    check_lines(text);
    AUTO_FREE char *page = render(&verdict, REPORT_HTML);
    check_page(page);
    AUTO_FREE char *saved = render(&verdict, REPORT_JSON);
    REQUIRE(load(saved, strlen(saved), &again) && again.findings.count == verdict.findings.count);
    return 0;
}
