/* Whatever is accepted as a saved leak verdict must stay text, in a terminal and in a page. */
#include "fuzz.h"
#include "memattach/heap_report/saved_verdict.h"
#include "memattach/render/html.h"
#include "rendered.h"

#include <sys/mman.h>

static char *render(json_t *saved, bool as_page)
{
    char *text = NULL;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    must(as_page ? html_write_saved_verdict(file, saved) : saved_verdict_write_text(file, saved));
    REQUIRE(!fclose(file));
    return text;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int fd = memfd_create("verdict", MFD_CLOEXEC);
    REQUIRE(pwrite(fd, data, size, 0) == (ssize_t)size);
    gzFile file = gzdopen(fd, "r");
    json_auto_t *saved = NULL;
    struct error *error =
        saved_verdict_is_next(file) ? saved_verdict_read(file, &saved) : error_new("no verdict");
    gzclose(file);
    if (error) {
        error_destroy(error);
        return 0;
    }
    AUTO_FREE char *text = render(saved, false);
    for (const char *at = text; *at; at++)
        REQUIRE(*at == '\n' || (unsigned char)*at >= ' ');
    AUTO_FREE char *page = render(saved, true);
    check_page(page);
    return 0;
}
