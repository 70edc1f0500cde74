#include "memattach/render/canvas.h"
#include "memattach/base/scope.h"
#include "memattach/base/text.h"
#include "memattach/report/width.h"

#include <stdint.h>
#include <string.h>

#define BAR_STEPS 8

void canvas_deinit(struct canvas *canvas)
{
    VEC_EACH (span, &canvas->spans)
        free(span->text);
    vec_deinit(&canvas->spans);
    error_destroy(canvas->error);
    canvas->error = NULL;
}

/* Null without memory. */
static char *showable(const struct canvas *canvas, const char *text)
{
    char *printable = text_to_printable(text);
    if (!printable || canvas->unicode)
        return printable;
    char *ascii = calloc(strlen(printable) + 1, strlen("\\xNN")), *end = ascii;
    for (const uint8_t *at = (uint8_t *)printable; ascii && *at; at++)
        end += sprintf(end, *at < 0x80 ? "%c" : "\\x%02X", *at);
    free(printable);
    return ascii;
}

int canvas_measure(const struct canvas *canvas, const char *text)
{
    AUTO_FREE char *shown = showable(canvas, text);
    return shown ? text_width(shown) : 0;
}

int canvas_put(struct canvas *canvas, int y, int x, int width, enum ink ink, const char *format,
               ...)
{
    width = MIN(width, canvas->width - x);
    if (y < 0 || y >= canvas->height || x < 0 || width <= 0)
        return x;
    AUTO_FREE char *text = TEXT_OF_ARGUMENTS(format);
    AUTO_FREE char *shown = text ? showable(canvas, text) : NULL;
    char *fitted = shown ? text_fit(shown, width) : NULL;
    struct error *error =
        fitted ? VEC_PUSH(&canvas->spans, (struct span){y, x, ink, fitted}) : error_no_memory();
    if (!error)
        return x + text_width(fitted);
    free(fitted);
    error_keep_first(&canvas->error, error);
    return x;
}

void canvas_put_right(struct canvas *canvas, int y, int x, int width, enum ink ink,
                      const char *text)
{
    int gap = MAX(0, width - canvas_measure(canvas, text));
    canvas_put(canvas, y, x + gap, width - gap, ink, "%s", text);
}

void canvas_fill(struct canvas *canvas, int y, enum ink ink)
{
    canvas_put(canvas, y, 0, canvas->width, ink, "%*s", canvas->width, "");
}

void canvas_bar(struct canvas *canvas, int y, int x, int height, enum ink ink, double share)
{
    static const char *const blocks[BAR_STEPS] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const letters[BAR_STEPS] = {"_", ".", ".", ":", ":", "=", "=", "#"};
    share = share > 0 ? MIN(share, 1) : 0;
    int steps = 1 + (int)(share * (height * BAR_STEPS - 1) + 0.5);
    for (int line = y + height - 1; steps > 0; line--, steps -= BAR_STEPS) {
        int step = MIN(steps, BAR_STEPS) - 1;
        canvas_put(canvas, line, x, 1, ink, "%s", canvas->unicode ? blocks[step] : letters[step]);
    }
}
