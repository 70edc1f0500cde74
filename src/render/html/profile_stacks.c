#include "flame.h"
#include "profile.h"

#include "memattach/model/counts.h"
#include "memattach/model/source.h"
#include "memattach/report/caveats.h"
#include "memattach/report/titles.h"

#include <string.h>

enum {
    ALLOCATED,
    ALLOCATED_BYTES,
    LIVE,
    LIVE_BYTES,
    SURVIVED,
    PEAK_BYTES
};

static const struct flame_measure measures[] = {
    [ALLOCATED] = {"Allocated", "count"},
    [ALLOCATED_BYTES] = {"Allocated bytes", "bytes"},
    [LIVE] = {"Live", "count"},
    [LIVE_BYTES] = {"Live bytes", "bytes"},
    [SURVIVED] = {"Survived", "count"},
    [PEAK_BYTES] = {"Bytes at the peak", "bytes"},
    {0},
};

static const size_t measure_of_order[] = {[ROWS_MOST_ALLOCATED] = ALLOCATED,
                                          [ROWS_MOST_LIVE] = LIVE,
                                          [ROWS_MOST_BYTES] = LIVE_BYTES,
                                          [ROWS_MOST_SURVIVORS] = SURVIVED,
                                          [ROWS_MOST_AT_PEAK] = PEAK_BYTES};

static const char *const legend[] = {[BOX_APPLICATION] = "application",
                                     [BOX_GEM] = "gems",
                                     [BOX_RUBY] = "Ruby and C methods",
                                     [BOX_OBJECT] = "class of the object",
                                     [BOX_OTHER] = "other"};

static const char *const native_legend[] = {[BOX_APPLICATION] = "application",
                                            [BOX_GEM] = "gems",
                                            [BOX_RUBY] = "Ruby and C methods",
                                            [BOX_OBJECT] = "caller of malloc",
                                            [BOX_OTHER] = "other"};

static enum box_kind kind_of(const struct profile *profile, const char *file)
{
    static const enum box_kind kinds[] = {[SOURCE_APPLICATION] = BOX_APPLICATION,
                                          [SOURCE_GEM] = BOX_GEM,
                                          [SOURCE_RUBY] = BOX_RUBY,
                                          [SOURCE_OTHER] = BOX_OTHER};
    return kinds[source_of(file, profile->directory).origin];
}

static struct error *descend(struct flame *flame, enum box_kind kind, const char *text,
                             uint32_t *box)
{
    uint32_t title = 0;
    TRY(flame_title(flame, kind, text, &title));
    return flame_descend(flame, title, box);
}

static struct error *add_path(struct flame *flame, const struct profile *profile,
                              const struct selected_path *path, const uint32_t *title_of)
{
    size_t count;
    const uint32_t *frames = profile_stack_frames(profile, path->stack, &count);
    uint32_t box = 0;
    if (count > FLAME_MOST_DEPTH || (path->stack && path->stack->cut))
        TRY(descend(flame, BOX_OTHER, CUT_FRAME, &box));
    for (size_t left = MIN(count, FLAME_MOST_DEPTH); left--;)
        TRY(flame_descend(flame, title_of[frames[left]], &box));
    if (!count) {
        AUTO_FREE char *site = title_of_site(profile, path->site);
        if (profile->stack_rate)
            TRY(descend(flame, BOX_OTHER, "(no stack was taken)", &box));
        TRY(descend(flame, kind_of(profile, path->site->file), site, &box));
    }
    TRY(descend(flame, BOX_OBJECT, path->site->class_name, &box));

    double *amounts = flame->boxes.items[box].amounts;
    amounts[ALLOCATED] += (double)path->counts.allocated;
    amounts[ALLOCATED_BYTES] += (double)path->counts.allocated_bytes;
    amounts[LIVE] += (double)counts_in_use(&path->counts);
    amounts[LIVE_BYTES] += (double)counts_in_use_bytes(&path->counts);
    amounts[SURVIVED] += (double)counts_survivors(&path->counts);
    amounts[PEAK_BYTES] += (double)path->counts.peak_bytes;
    flame->estimated |= path->estimated;
    return NULL;
}

static struct error *add_caveats(struct document *document, const struct selection *selection,
                                 const struct report_options *options)
{
    AUTO(caveats_deinit) struct caveats caveats = {0};
    TRY(caveats_init(&caveats, selection, options));
    VEC_EACH (caveat, &caveats)
        if (!caveat->is_warning)
            document_note(document, "Note: %s", caveat->text);
    return NULL;
}

static struct error *add_paths(struct flame *flame, const struct selection *selection)
{
    const struct profile *profile = selection->profile;
    AUTO_FREE uint32_t *title_of = calloc(profile->frames.count + 1, sizeof(*title_of));
    if (!title_of)
        return error_no_memory();
    for (size_t i = 0; i < profile->frames.count; i++) {
        const struct profile_frame *frame = &profile->frames.items[i];
        AUTO_FREE char *text = title_of_frame(profile, frame);
        TRY(flame_title(flame, frame->is_c ? BOX_RUBY : kind_of(profile, frame->file), text,
                        &title_of[i]));
    }
    VEC_EACH (path, &selection->paths)
        TRY(add_path(flame, profile, path, title_of));
    return NULL;
}

struct error *add_stacks(struct document *document, const struct selection *selection,
                         const struct report_options *options)
{
    AUTO(flame_deinit) struct flame flame = {.measures = measures, .legend = legend};
    TRY(add_paths(&flame, selection));
    TRY(flame_finish(&flame, document, measure_of_order[options->sort]));
    return flame.boxes.count ? add_caveats(document, selection, options) : NULL;
}

struct error *add_native_stacks(struct document *document, const struct selection *native)
{
    AUTO(flame_deinit)
    struct flame flame = {
        .measures = measures, .legend = native_legend, .heading = "Malloc: flame graph"};
    TRY(add_paths(&flame, native));
    return flame_finish(&flame, document, LIVE_BYTES);
}
