/* A pane of text that scrolls. Its lines are all gone through, and those in sight are drawn. */
#pragma once

#include "state.h"

struct pager {
    struct canvas *canvas;
    int top;
    size_t first, count;
};

/* The screen line of the next line of text, or -1, where a canvas draws nothing. */
int pager_next(struct pager *pager);
void pager_show(struct dashboard *dashboard, struct canvas *canvas, int y,
                void (*write)(const struct dashboard *, struct pager *));
