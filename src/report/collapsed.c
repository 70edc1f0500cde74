/* "outer;inner;Class 12" a line, as flame graph tools read it. */
#include "formats.h"

#include "memattach/base/scope.h"
#include "memattach/base/text.h"
#include "memattach/profile/source.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

/* The format has no escapes, so a semicolon in a name would start another frame. */
PRINTF_LIKE(2, 3) static struct error *put_name(FILE *file, const char *format, ...)
{
    char *name;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&name, format, arguments);
    va_end(arguments);
    if (length < 0)
        return error_no_memory();
    AUTO_FREE char *printable = text_to_printable(name);
    free(name);
    if (!printable)
        return error_no_memory();
    for (char *rest = printable; rest;) {
        (void)fputs(strsep(&rest, ";"), file);
        if (rest)
            (void)fputs("\\x3B", file);
    }
    return NULL;
}

static struct error *put_frame(FILE *file, const struct profile *profile,
                               const struct profile_frame *frame)
{
    if (frame->is_c)
        return put_name(file, "%s", profile_frame_name(frame));
    return put_name(file, "%s (%s:%u)", profile_frame_name(frame),
                    source_of(frame->file, profile->directory).short_path, frame->line);
}

static struct error *put_row(FILE *file, const struct profile *profile, const struct row *row)
{
    size_t count;
    const uint32_t *frames = profile_stack_frames(profile, row->stack, &count);
    /* A line that weighs nothing is not drawn, and this must be seen. */
    if (profile->dropped)
        (void)fputs(DROPPED_FRAME ";", file);
    if (row->stack && row->stack->cut)
        (void)fputs(CUT_FRAME ";", file);
    if (!count) {
        TRY(put_name(file, "%s", row->name));
        (void)fputc(';', file);
    }
    while (count--) {
        TRY(put_frame(file, profile, &profile->frames.items[frames[count]]));
        (void)fputc(';', file);
    }
    return put_name(file, "%s", row->site->class_name);
}

struct error *write_collapsed(FILE *file, const struct view *view)
{
    /* The format has no comments, but every reader takes a stack of weight 0. */
    VEC_EACH (caveat, &view->caveats) {
        TRY(put_name(file, "[%s: %s]", caveat->is_warning ? "warning" : "note", caveat->text));
        (void)fputs(" 0\n", file);
    }
    AUTO(rows_deinit) struct rows rows = {0};
    TRY(rows_init(&rows, &view->selection, ROWS_BY_STACK, view->options->sort));
    VEC_EACH (row, &rows.list) {
        uint64_t weight = rows_weight(&row->counts, rows.order);
        if (!weight || ferror(file))
            break;
        TRY(put_row(file, view->profile, row));
        (void)fprintf(file, " %" PRIu64 "\n", weight);
    }
    return NULL;
}
