/* "outer;inner;Class 12" a line, as flame graph tools read it. */
#include "formats.h"
#include "memattach/base/text.h"

#include <inttypes.h>
#include <string.h>

/* The format has no escapes, so a semicolon in a name would start another frame. */
static struct error *put_name(FILE *file, const char *name)
{
    AUTO_FREE char *printable = name ? text_to_printable(name) : NULL;
    if (!printable)
        return error_no_memory();
    for (char *rest = printable; rest;) {
        (void)fputs(strsep(&rest, ";"), file);
        if (rest)
            (void)fputs("\\x3B", file);
    }
    return NULL;
}

/* Paths that look the same in the output make one line. */
struct line {
    const struct selected_path *path;
    uint64_t weight;
};

struct folder {
    const struct profile *profile;
    enum rows_grouping by;
    struct shown_stack shown;
    struct VEC(uint64_t) key;
    struct intern_table keys;
    struct VEC(struct line) lines;
};

static void folder_deinit(struct folder *folder)
{
    shown_stack_deinit(&folder->shown);
    vec_deinit(&folder->key);
    intern_deinit(&folder->keys);
    vec_deinit(&folder->lines);
}

static struct error *add_path(struct folder *folder, const struct selected_path *path,
                              uint64_t weight)
{
    const struct shown_stack *shown = &folder->shown;
    TRY(shown_stack_fill(&folder->shown, folder->profile, path, folder->by));
    const uint64_t head[] = {(uintptr_t)shown->root, (uintptr_t)path->site->class_name,
                             shown->is_cut, shown->needs_site ? (uintptr_t)path->site->file : 0,
                             shown->needs_site ? path->site->line : 0};
    folder->key.count = 0;
    for (size_t i = 0; i < COUNT_OF(head); i++)
        TRY(VEC_PUSH(&folder->key, head[i]));
    VEC_EACH (frame, &shown->frames)
        TRY(VEC_PUSH(&folder->key, *frame));
    uint32_t id = 0;
    TRY(intern(&folder->keys, folder->key.items, folder->key.count * sizeof(uint64_t), &id));
    if (id == folder->lines.count)
        TRY(VEC_PUSH(&folder->lines, (struct line){.path = path}));
    folder->lines.items[id].weight += weight;
    return NULL;
}

static int compare_lines(const void *left, const void *right)
{
    const struct line *a = left, *b = right;
    return a->weight != b->weight ? COMPARE(b->weight, a->weight) : COMPARE(a->path, b->path);
}

static struct error *put_frame(FILE *file, const char *name)
{
    TRY(put_name(file, name));
    (void)fputc(';', file);
    return NULL;
}

static struct error *put_path(FILE *file, struct folder *folder, const struct selected_path *path)
{
    const struct profile *profile = folder->profile;
    const struct shown_stack *shown = &folder->shown;
    TRY(shown_stack_fill(&folder->shown, profile, path, folder->by));
    /* A stack of weight 0 is not drawn, so this warning is a frame of every stack. */
    if (profile->dropped)
        (void)fputs(DROPPED_FRAME ";", file);
    if (shown->root)
        TRY(put_frame(file, shown->root));
    if (shown->is_cut)
        (void)fputs(CUT_FRAME ";", file);
    for (size_t left = shown->frames.count + shown->needs_site; left--;) {
        AUTO_FREE char *title =
            shown->needs_site
                ? title_of_site(profile, path->site)
                : title_of_frame(profile, &profile->frames.items[shown->frames.items[left]]);
        TRY(put_frame(file, title));
    }
    return put_name(file, path->site->class_name);
}

static struct error *put_rows(FILE *file, const struct selection *selection,
                              const struct report_options *options, const char *root)
{
    AUTO(folder_deinit) struct folder folder = {.profile = selection->profile, .by = options->by};
    VEC_EACH (path, &selection->paths)
        if (counts_weight(&path->counts, options->sort))
            TRY(add_path(&folder, path, counts_weight(&path->counts, options->sort)));
    VEC_SORT(&folder.lines, compare_lines);
    VEC_EACH (line, &folder.lines) {
        if (ferror(file))
            break;
        (void)fputs(root, file);
        TRY(put_path(file, &folder, line->path));
        (void)fprintf(file, " %" PRIu64 "\n", line->weight);
    }
    return NULL;
}

struct error *write_collapsed(FILE *file, const struct profile_view *view)
{
    /* The format has no comments, but a stack of weight 0 changes no sum. */
    VEC_EACH (caveat, &view->caveats) {
        (void)fputs(caveat->is_warning ? "[warning: " : "[note: ", file);
        TRY(put_name(file, caveat->text));
        (void)fputs("] 0\n", file);
    }
    TRY(put_rows(file, &view->selection, view->options, ""));
    return view->profile->native ? put_rows(file, &view->native, view->options, NATIVE_FRAME ";")
                                 : NULL;
}
