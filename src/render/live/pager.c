#include "state.h"

int pager_next(struct pager *pager)
{
    size_t line = pager->count++, visible = (size_t)MAX(0, pager->canvas->height - pager->top);
    return line >= pager->first && line - pager->first < visible
               ? pager->top + (int)(line - pager->first)
               : -1;
}

void pager_show(struct dashboard *dashboard, struct canvas *canvas, int y,
                void (*write)(const struct dashboard *, struct pager *))
{
    struct scroller *scroller = &dashboard->scrollers[dashboard->pane];
    struct pager trial = {canvas, y, .first = SIZE_MAX};
    write(dashboard, &trial);
    size_t visible = (size_t)MAX(1, canvas->height - y);
    scroller_fit(scroller, EXCESS(trial.count, visible) + 1, (int)visible);
    write(dashboard, &(struct pager){canvas, y, .first = scroller->cursor});
}
