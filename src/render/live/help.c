#include "state.h"

#include <string.h>

#define MEANING_COLUMN 20

const struct legend dashboard_legends[] = {
    {"q", "Finish: restore the process and write the report"},
    {"Up Down j k", "Move. Also PgUp, PgDn, Home and End"},
    {"s < >", "Sort by the next or the previous column"},
    {"r a l v b t", "Sort by rate, allocated, live, survived, bytes or trend"},
    {"g", "Group by site, class, file, gem, request or own line"},
    {"c m", "Group by request or job; by the application's own line"},
    {"f", "In that list, show only the chosen request or job"},
    {"/", "Filter by class, site or request: text or regex; ! inverts"},
    {"Enter Right", "Open the stacks of a row. There, f shows all frames"},
    {"Esc Left", "Go back. In the table, Esc clears the filter or focus"},
    {"Tab Shift-Tab w", "The next or previous worker; the list of them"},
    {"n", "With --native: blocks from malloc, or objects again"},
    {"p Space", "Pause the screen. Counting goes on"},
    {"o", "Save the profile so far. The name gives the format"},
    {"Ctrl-L", "Redraw the screen"},
    {"", ""},
    {"Objects/s", "Allocated since the screen before"},
    {"Live", "Allocated since the attach, and not yet swept"},
    {"Live bytes", "Their slots, and what they took from malloc"},
    {"Survived", "Live after at least two GCs"},
    {"Trend", "Minimum of Survived over time. It rises for a leak"},
    {"M", "A major GC"},
    {"~", "An estimate"},
    {0},
};

static void write_paragraph(struct pager *pager, enum ink ink, const char *text)
{
    size_t width = (size_t)pager->canvas->width;
    for (; *text; text += strspn(text, " ")) {
        size_t length = strlen(text);
        if (length > width) {
            const char *space = memrchr(text + 1, ' ', width);
            length = space ? (size_t)(space - text) : strcspn(text + 1, " ") + 1;
        }
        canvas_put(pager->canvas, pager_next(pager), 0, (int)width, ink, "%.*s", (int)length, text);
        text += length;
    }
}

static void write_help(const struct dashboard *dashboard, struct pager *pager)
{
    struct canvas *canvas = pager->canvas;
    VEC_EACH (caveat, &dashboard->caveats)
        write_paragraph(pager, caveat->is_warning ? INK_WARNING : INK_FAINT, caveat->text);
    pager_next(pager);
    for (const struct legend *legend = dashboard_legends; legend->term; legend++) {
        int y = pager_next(pager);
        canvas_put(canvas, y, 2, MEANING_COLUMN, INK_STRONG, "%s", legend->term);
        canvas_put(canvas, y, MEANING_COLUMN, canvas->width, INK_PLAIN, "%s", legend->meaning);
    }
}

void draw_help(struct dashboard *dashboard, struct canvas *canvas, int y)
{
    pager_show(dashboard, canvas, y, write_help);
}
