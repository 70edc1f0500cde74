#include "memattach/report/titles.h"

#include "memattach/analysis/selection.h"
#include "memattach/model/source.h"

#include <stdio.h>
#include <string.h>

char *title_of_frame(const struct profile *profile, const struct profile_frame *frame)
{
    char *title;
    if (frame->is_c)
        return strdup(profile_frame_name(frame));
    const char *path = source_of(frame->file, profile->directory).short_path;
    return asprintf(&title, "%s (%s:%u)", profile_frame_name(frame), path, frame->line) < 0 ? NULL
                                                                                            : title;
}

char *title_of_site(const struct profile *profile, const struct profile_site *site)
{
    char *title;
    const char *path = source_of(site->file, profile->directory).short_path;
    return asprintf(&title, "%s:%u", path, site->line) < 0 ? NULL : title;
}
