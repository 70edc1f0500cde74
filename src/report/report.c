#include "formats.h"

#include "memattach/base/scope.h"
#include "memattach/model/profile_file.h"

struct error *view_init(struct view *view, const struct profile *profile,
                        const struct report_options *options)
{
    view->profile = profile;
    view->options = options;
    TRY(selection_init(&view->selection, profile, options->focus, options->ignore));
    if (profile->native)
        TRY(selection_init(&view->native, profile->native, options->focus, options->ignore));
    return caveats_init(&view->caveats, &view->selection, options);
}

void view_deinit(struct view *view)
{
    selection_deinit(&view->selection);
    selection_deinit(&view->native);
    caveats_deinit(&view->caveats);
}

struct error *report_write(FILE *file, const struct profile *profile,
                           const struct report_options *options)
{
    static struct error *(*const writers[])(FILE *, const struct view *) = {
        [REPORT_TEXT] = write_text,
        [REPORT_PPROF] = write_pprof,
        [REPORT_COLLAPSED] = write_collapsed,
        [REPORT_SPEEDSCOPE] = write_speedscope,
    };
    if (options->format == REPORT_JSON)
        return profile_save(file, profile, options->sort);
    AUTO(view_deinit) struct view view = {0};
    TRY(view_init(&view, profile, options));
    return writers[options->format](file, &view);
}
