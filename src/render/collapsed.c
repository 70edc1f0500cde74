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

static struct error *put_row(FILE *file, const struct profile *profile, const struct row *row)
{
    size_t count;
    const uint32_t *frames = profile_stack_frames(profile, row->stack, &count);
    /* A stack of weight 0 is not drawn, so this warning is a frame of every stack. */
    if (profile->dropped)
        (void)fputs(DROPPED_FRAME ";", file);
    if (row->stack && row->stack->cut)
        (void)fputs(CUT_FRAME ";", file);
    for (size_t left = MAX(count, 1); left--;) {
        AUTO_FREE char *title = count
                                    ? title_of_frame(profile, &profile->frames.items[frames[left]])
                                    : title_of_site(profile, row->site);
        TRY(put_name(file, title));
        (void)fputc(';', file);
    }
    return put_name(file, row->site->class_name);
}

static struct error *put_rows(FILE *file, const struct selection *selection, enum rows_order order,
                              const char *root)
{
    AUTO(rows_deinit) struct rows rows = {0};
    TRY(rows_init(&rows, selection, ROWS_BY_STACK, order));
    VEC_EACH (row, &rows.list) {
        uint64_t weight = counts_weight(&row->counts, rows.order);
        if (!weight || ferror(file))
            break;
        (void)fputs(root, file);
        TRY(put_row(file, selection->profile, row));
        (void)fprintf(file, " %" PRIu64 "\n", weight);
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
    TRY(put_rows(file, &view->selection, view->options->sort, ""));
    return view->profile->native
               ? put_rows(file, &view->native, view->options->sort, NATIVE_FRAME ";")
               : NULL;
}
