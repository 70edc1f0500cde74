/* Whatever the reader accepts must merge, render in every format, and survive being saved. */
#include "fuzz.h"
#include "memattach/model/merge.h"
#include "memattach/model/profile_file.h"
#include "memattach/render/dashboard.h"
#include "memattach/render/render.h"
#include "rendered.h"

static char *render(const struct profile *profile, const struct report_options *options,
                    size_t *size)
{
    char *text = NULL;
    FILE *file = open_memstream(&text, size);
    must(render_profile(file, profile, options));
    if (options->format == REPORT_TEXT) {
        AUTO(diff_view_deinit) struct diff_view view = {0};
        must(diff_view_init(&view, profile,
                            profile->processes.count ? profile->processes.items[0] : profile,
                            options, true, 0.1));
        must(render_profile_diff(file, &view));
    }
    (void)fclose(file);
    return text;
}

/* Takes over the profile. */
static void browse(struct profile *profile, const struct report_options *options, int width)
{
    AUTO(dashboard_release) struct dashboard *dashboard = NULL;
    must(dashboard_create(&dashboard, options));
    must(dashboard_feed(dashboard, profile, 1));
    for (const char *key = "t\tgw\n??"; *key; key++) {
        AUTO(canvas_deinit) struct canvas canvas = {.width = width, .height = 24};
        must(dashboard_press(dashboard, *key, &(enum action){ACTION_NOTHING}));
        must(dashboard_draw(dashboard, &canvas));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(profile_list_deinit) struct profile_list parts = {0};
    AUTO(profile_release) struct profile *profile = NULL;
    struct error *error = profiles_parse((const char *)data, size, &parts);
    if (!error)
        error = profile_merge(&parts, &profile);
    if (error) {
        error_destroy(error);
        return 0;
    }

    struct report_options options = {.by = (enum rows_grouping)(size % (ROWS_BY_DEFAULT + 1)),
                                     .sort = (enum rows_order)(size / 6 % (ROWS_MOST_BYTES + 1)),
                                     .top = size % 5,
                                     .focus = size % 7 ? NULL : "run",
                                     .ignore = size % 11 ? NULL : "gems"};
    for (; options.format <= REPORT_HTML; options.format++) {
        size_t length;
        AUTO_FREE char *text = render(profile, &options, &length);
        if (options.format == REPORT_TEXT)
            check_lines(text);
        if (options.format == REPORT_HTML)
            check_page(text);
        if (options.format == REPORT_JSON)
            error_destroy(profiles_parse(text, length, &parts));
    }
    browse(profile, &options, 1 + (int)(size % 130));
    profile = NULL;
    return 0;
}
