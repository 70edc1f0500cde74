#include "survivors.h"
#include "memattach/base/scope.h"
#include "memattach/model/counts.h"
#include "memattach/model/places.h"

static struct error *add_site(struct census *census, struct paths *paths,
                              const struct profile_site *site)
{
    struct census_row row = {.line = site->line, .objects = counts_survivors(&site->counts)};
    if (!row.objects || !counts_in_use(&site->counts))
        return NULL;
    row.bytes = row.objects * (counts_in_use_bytes(&site->counts) / counts_in_use(&site->counts));
    TRY(intern_string(&paths->texts, site->file, &row.file));
    TRY(intern_string(&paths->texts, site->class_name, &row.class_name));

    char line[16];
    (void)snprintf(line, sizeof(line), "%u", site->line);
    struct step step = {.kind = STEP_ROOT, .name = row.file};
    TRY(intern_string(&paths->texts, line, &step.label));
    TRY(paths_extend(paths, step, &row.path));
    while (census->totals.count <= row.path)
        TRY(VEC_PUSH(&census->totals, (struct path_total){0}));
    census->totals.items[row.path].objects += row.objects;
    census->totals.items[row.path].bytes += row.bytes;
    census->objects += row.objects;
    census->bytes += row.bytes;
    return VEC_PUSH(&census->rows, row);
}

struct error *survivors_take(struct census *census, struct paths *paths,
                             struct attachment *attachment)
{
    AUTO(profile_release) struct profile *profile = NULL;
    attachment_measure_buffers(attachment);
    TRY(attachment_profile(attachment, TALLY_WHOLE, false, &profile));
    AUTO(vec_deinit) struct site_list sites = {0};
    TRY(places_as_sites(profile, &sites));
    VEC_EACH (site, &sites)
        TRY(add_site(census, paths, site));
    return NULL;
}
