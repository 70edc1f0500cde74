#include "memattach/probes/live.h"
#include "objects.h"

struct error *objects_current_tally(struct attachment *attachment, const struct tally **tally)
{
    const struct error *read_error = attachment_drain_locked(attachment);
    struct probe *probe = attachment_probe(attachment, &objects_probe);
    *tally =
        objects_of(probe ? probe : attachment_probe(attachment, &classic_objects_probe))->tally;
    return read_error ? error_new("its profile ended early: %s", read_error->message) : NULL;
}
