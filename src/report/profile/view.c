#include "memattach/base/scope.h"
#include "memattach/base/text.h"
#include "memattach/model/source.h"
#include "memattach/report/figure.h"
#include "memattach/report/profile_view.h"

#include <string.h>

#define LONGEST_CAVEAT 2047

PRINTF_LIKE(3, 4)
static struct error *add(struct caveats *caveats, bool is_warning, const char *format, ...)
{
    AUTO_FREE char *text = TEXT_OF_ARGUMENTS(format);
    TRY(VEC_RESERVE(caveats, caveats->count + 1));
    char *valid = text ? text_to_utf8(text, MIN(strlen(text), LONGEST_CAVEAT)) : NULL;
    return valid ? VEC_PUSH(caveats, (struct caveat){is_warning, valid}) : error_no_memory();
}

static struct error *add_warnings(struct caveats *caveats, const struct profile *profile)
{
    bool drops_told = false;
    VEC_EACH (warning, &profile->warnings) {
        TRY(add(caveats, true, "%s", warning->message));
        drops_told |= !strcmp(warning->code, "dropped");
    }
    if (profile->dropped && !drops_told)
        TRY(add(caveats, true,
                "%s events were dropped, so counts are too low and live counts are uncertain",
                figure_count(profile->dropped).text));
    return NULL;
}

static struct error *add_filters(struct caveats *caveats, const struct selection *selection,
                                 const struct report_options *options)
{
    if (options->focus)
        TRY(add(caveats, false, "only objects that match --focus '%s' are shown", options->focus));
    if (options->ignore)
        TRY(add(caveats, false, "objects that match --ignore '%s' are left out", options->ignore));
    if (selection->undecided)
        TRY(add(caveats, false,
                "%s allocated objects have no stack, so only their class and site could be matched",
                figure_count(selection->undecided).text));
    return NULL;
}

static struct error *add_native(struct caveats *caveats, const struct profile *profile,
                                const struct report_options *options)
{
    struct memory_sentence advice = memory_advice(&profile->memory);
    if (*advice.text)
        TRY(add(caveats, false, "%s", advice.text));
    if (options->format == REPORT_COLLAPSED && profile->native)
        TRY(add(caveats, false,
                "blocks from malloc are under " NATIVE_FRAME ", and include the "
                "buffers of objects"));
    return NULL;
}

struct error *caveats_init(struct caveats *caveats, const struct selection *selection,
                           const struct report_options *options)
{
    const struct profile *profile = selection->profile;
    TRY(add_warnings(caveats, profile));
    TRY(add_filters(caveats, selection, options));
    TRY(add_native(caveats, profile, options));
    bool shows_stacks = options->format != REPORT_TEXT || options->by == ROWS_BY_STACK ||
                        options->by == ROWS_BY_APP;
    if (profile->sample_rate > 1)
        return add(caveats, false, "every count%s is an estimate, from 1 object in %s",
                   profile->native ? " of objects" : "", figure_count(profile->sample_rate).text);
    if (profile->stack_rate > 1 && (shows_stacks || selection->estimated))
        return add(caveats, false,
                   "counts that rest on stacks are estimates, from the stacks of about 1 object in "
                   "%s (--stack-rate 1 takes them all)",
                   figure_count(profile->stack_rate).text);
    if (!profile->stack_rate && shows_stacks)
        return add(caveats, false, "this profile was taken without stacks");
    return NULL;
}

void caveats_deinit(struct caveats *caveats)
{
    VEC_EACH (caveat, caveats)
        free(caveat->text);
    vec_deinit(caveats);
}

const char *caveat_about_bytes(const struct profile *profile)
{
    if (profile->owned_bytes_counted)
        return "Bytes are heap slots plus what Ruby took from malloc, at the line that asked for "
               "it. Blocks under 64 KiB may be sampled.";
    return profile->buffers_measured
               ? "Live bytes are heap slots plus the buffers of Strings and Arrays; other bytes "
                 "are slots only."
               : "Bytes are heap slots only, without the buffers that objects own.";
}

struct error *profile_view_init(struct profile_view *view, const struct profile *profile,
                                const struct report_options *options)
{
    view->profile = profile;
    view->options = options;
    TRY(selection_init(&view->selection, profile, options->focus, options->ignore));
    if (profile->native)
        TRY(selection_init(&view->native, profile->native, options->focus, options->ignore));
    return caveats_init(&view->caveats, &view->selection, options);
}

void profile_view_deinit(struct profile_view *view)
{
    selection_deinit(&view->selection);
    selection_deinit(&view->native);
    caveats_deinit(&view->caveats);
}

char *title_of_frame(const struct profile *profile, const struct profile_frame *frame)
{
    if (frame->is_c)
        return strdup(profile_frame_name(frame));
    return text_format("%s (%s:%u)", profile_frame_name(frame),
                       source_of(frame->file, profile->directory).short_path, frame->line);
}

char *title_of_site(const struct profile *profile, const struct profile_site *site)
{
    return text_format("%s:%u", source_of(site->file, profile->directory).short_path, site->line);
}
