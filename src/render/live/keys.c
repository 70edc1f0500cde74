/* What each key does. help.c says it in words. */
#include "state.h"

#include <string.h>

#define CONTROL(letter) ((letter)&0x1f)

static struct error *start_over(struct dashboard *dashboard)
{
    dashboard->followed.count = 0;
    dashboard->scrollers[PANE_ROWS].cursor = 0;
    return lines_update(dashboard);
}

static void edit(char *text, int key)
{
    size_t length = strlen(text);
    if (key == CONTROL('u')) {
        length = 0;
    } else if (key == PRESS_BACKSPACE) {
        while (length && (text[--length] & 0xc0) == 0x80)
            ;
    } else if (key >= ' ' && key < PRESS_UP && length + 1 < TEXT_BYTES) {
        text[length++] = (char)key;
    }
    text[length] = '\0';
}

static struct error *press_in_prompt(struct dashboard *dashboard, int key, enum action *action)
{
    bool filtering = dashboard->prompt == PROMPT_FILTER;
    if (key == '\n' || key == PRESS_ESCAPE)
        dashboard->prompt = PROMPT_NONE;
    if (key == '\n' && !filtering && *dashboard->file_name)
        *action = ACTION_SAVE;
    edit(filtering ? dashboard->filter : dashboard->file_name,
         filtering && key == PRESS_ESCAPE ? CONTROL('u') : key);
    return filtering ? start_over(dashboard) : NULL;
}

/* In a pane of text, the cursor is the first visible line. Returns whether the key scrolls. */
static bool scroll(struct scroller *scroller, int key)
{
    bool up = key == PRESS_UP || key == 'k' || key == PRESS_PAGE_UP || key == PRESS_HOME;
    bool down = key == PRESS_DOWN || key == 'j' || key == PRESS_PAGE_DOWN || key == PRESS_END;
    size_t step = key == PRESS_HOME || key == PRESS_END            ? scroller->count
                  : key == PRESS_PAGE_UP || key == PRESS_PAGE_DOWN ? scroller->visible
                                                                   : 1;
    if (up)
        scroller->cursor = EXCESS(scroller->cursor, step);
    if (down)
        scroller->cursor = MIN(scroller->cursor + step, MAX(scroller->count, 1) - 1);
    return up || down;
}

static bool choose_order(struct dashboard *dashboard, int key)
{
    static const char letters[ORDER_COUNT] = {'r', 'a', 'l', 'v', 'b', 't'};
    const char *letter = key < PRESS_UP ? memchr(letters, key, sizeof(letters)) : NULL;
    if (letter)
        dashboard->order = (enum order)(letter - letters);
    else if (key == 's' || key == '>' || key == '<')
        dashboard->order = (dashboard->order + (key == '<' ? ORDER_COUNT - 1 : 1)) % ORDER_COUNT;
    else
        return false;
    if (key == '<' && dashboard->native && dashboard->order == ORDER_SURVIVED)
        dashboard->order = ORDER_LIVE;
    return true;
}

static struct error *show_process(struct dashboard *dashboard, size_t index)
{
    const struct profile *sum = dashboard->profile;
    index %= sum->processes.count + 1;
    dashboard->subject =
        index ? identity_of(sum->processes.items[index - 1]) : (struct identity){0};
    dashboard->pane = PANE_ROWS;
    return lines_update(dashboard);
}

static struct error *press_for_workers(struct dashboard *dashboard, int key)
{
    size_t count = dashboard->profile->processes.count, index = subject_index(dashboard);
    if (!count) {
        dashboard_notify(dashboard, "There is only this process. --subprocesses follows workers.");
    } else if (key == 'w') {
        dashboard->pane = PANE_WORKERS;
        dashboard->scrollers[PANE_WORKERS].cursor = index;
    } else {
        return show_process(dashboard, index + (key == '\t' ? 1 : count));
    }
    return NULL;
}

static struct error *toggle_grouping(struct dashboard *dashboard, enum rows_grouping by)
{
    dashboard->by = dashboard->by == by ? ROWS_BY_SITE : by;
    return start_over(dashboard);
}

static void end_focus(struct dashboard *dashboard)
{
    free(dashboard->context);
    dashboard->context = NULL;
}

static struct error *focus_on_context(struct dashboard *dashboard)
{
    if (dashboard->by != ROWS_BY_CONTEXT || !dashboard->lines.count) {
        dashboard_notify(dashboard, "Press c for the requests and jobs, choose one, then press f.");
        return NULL;
    }
    end_focus(dashboard);
    dashboard->context =
        strdup(dashboard->lines.items[dashboard->scrollers[PANE_ROWS].cursor].row->name);
    *dashboard->filter = '\0';
    return dashboard->context ? toggle_grouping(dashboard, ROWS_BY_CONTEXT) : error_no_memory();
}

static struct error *press_in_rows(struct dashboard *dashboard, int key, enum action *action)
{
    static const enum rows_grouping next[] = {
        [ROWS_BY_SITE] = ROWS_BY_CLASS,  [ROWS_BY_CLASS] = ROWS_BY_FILE,
        [ROWS_BY_FILE] = ROWS_BY_GEM,    [ROWS_BY_GEM] = ROWS_BY_CONTEXT,
        [ROWS_BY_CONTEXT] = ROWS_BY_APP, [ROWS_BY_APP] = ROWS_BY_SITE};
    switch (key) {
    case '\n':
    case PRESS_RIGHT:
        *action = dashboard->lines.count ? ACTION_STACKS : ACTION_NOTHING;
        return lines_follow(dashboard);
    case '/':
        dashboard->prompt = PROMPT_FILTER;
        return NULL;
    case 'g':
        dashboard->by = next[dashboard->by];
        return start_over(dashboard);
    case 'c':
        end_focus(dashboard);
        return toggle_grouping(dashboard, ROWS_BY_CONTEXT);
    case 'm':
        return toggle_grouping(dashboard, ROWS_BY_APP);
    case 'f':
        return focus_on_context(dashboard);
    case 'n':
        if (!dashboard->profile->native)
            dashboard_notify(dashboard,
                             "Only objects are being counted. --native counts malloc too.");
        dashboard->native = !dashboard->native;
        return start_over(dashboard);
    case PRESS_ESCAPE:
        if (!*dashboard->filter)
            end_focus(dashboard);
        *dashboard->filter = '\0';
        return start_over(dashboard);
    case 'w':
    case '\t':
    case PRESS_BACK_TAB:
        return press_for_workers(dashboard, key);
    default:
        return choose_order(dashboard, key) ? start_over(dashboard) : NULL;
    }
}

static struct error *press_in_pane(struct dashboard *dashboard, int key, enum action *action)
{
    if (dashboard->pane == PANE_ROWS)
        return press_in_rows(dashboard, key, action);
    if (key == PRESS_ESCAPE || key == PRESS_LEFT || key == PRESS_BACKSPACE || key == 'w') {
        dashboard->pane = PANE_ROWS;
    } else if (dashboard->pane == PANE_WORKERS) {
        if (key == '\n' || key == PRESS_RIGHT)
            return show_process(dashboard, dashboard->scrollers[PANE_WORKERS].cursor);
    } else if (key == 'f') {
        dashboard->all_frames = !dashboard->all_frames;
    } else if (key == '\n' || choose_order(dashboard, key)) {
        *action = ACTION_STACKS;
        return lines_update(dashboard);
    }
    return NULL;
}

struct error *dashboard_press(struct dashboard *dashboard, int key, enum action *action)
{
    struct scroller *scroller = &dashboard->scrollers[dashboard->pane];
    *action = ACTION_NOTHING;
    *dashboard->message = '\0';
    if (dashboard->prompt)
        return press_in_prompt(dashboard, key, action);
    if (scroll(scroller, key)) {
        if (dashboard->pane != PANE_ROWS)
            return NULL;
        return scroller->cursor ? lines_follow(dashboard) : start_over(dashboard);
    }
    if (dashboard->pane == PANE_HELP)
        dashboard->pane = PANE_ROWS;
    else if (key == 'q' || key == 'Q')
        *action = ACTION_FINISH;
    else if (key == '?' || key == 'h')
        dashboard->pane = PANE_HELP;
    else if (key == 'p' || key == ' ')
        dashboard->paused = !dashboard->paused;
    else if (key == 'o')
        dashboard->prompt = PROMPT_SAVE;
    else if (dashboard->profile)
        return press_in_pane(dashboard, key, action);
    return NULL;
}
