#include "view.h"
#include "output.h"

#include "memattach/base/clock.h"

#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>

#define REFRESH_SECONDS 1.0
#define FIRST_REFRESH_SECONDS 0.2
#define ENTER_SCREEN "\033[?1049h\033[?25l"
#define LEAVE_SCREEN "\033[?25h\033[?1049l"
#define CLEAR_SCREEN "\033[H\033[J"

static bool is_our_terminal(int fd)
{
    return isatty(fd) && tcgetpgrp(fd) == getpgrp();
}

void view_open(struct view *view, const struct options *options, struct session *session)
{
    const char *terminal = getenv("TERM");
    *view = (struct view){options, session, .next_refresh = clock_now() + FIRST_REFRESH_SECONDS};
    view->shown = is_our_terminal(STDOUT_FILENO) && terminal && strcmp(terminal, "dumb") != 0;
    if (!view->shown)
        return;
    view->reads_keys = is_our_terminal(STDIN_FILENO) && !tcgetattr(STDIN_FILENO, &view->original);
    if (view->reads_keys) {
        struct termios keys = view->original;
        keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
        tcsetattr(STDIN_FILENO, TCSANOW, &keys);
    }
    (void)fputs(ENTER_SCREEN, stdout);
    (void)fflush(stdout);
}

void view_close(struct view *view)
{
    if (view->reads_keys)
        tcsetattr(STDIN_FILENO, TCSAFLUSH, &view->original);
    if (view->shown) {
        (void)fputs(LEAVE_SCREEN, stdout);
        (void)fflush(stdout);
        clearerr(stdout); /* the terminal may have closed, and the report may not need it */
    }
    profile_release(&view->previous);
    view->shown = view->reads_keys = false;
}

int view_input(const struct view *view)
{
    return view->reads_keys ? STDIN_FILENO : -1;
}

static struct error *draw(struct view *view)
{
    AUTO(profile_release) struct profile *profile = NULL;
    TRY(session_glance(view->session, &profile));
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    struct report_options report = view->options->report;
    report.colour = output_has_colour(stdout);
    (void)fputs(CLEAR_SCREEN, stdout);
    TRY(report_write_screen(stdout, profile, view->previous, &report,
                            size.ws_col ? size.ws_col : 80, (size.ws_row ? size.ws_row : 24) - 1));
    (void)fputs("Press q to finish.", stdout);
    (void)fflush(stdout);

    struct profile *older = view->previous;
    view->previous = profile;
    profile = older;
    return NULL;
}

struct error *view_update(struct view *view, bool resized, bool *quit)
{
    char key = 0;
    if (view->reads_keys && poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) > 0)
        view->reads_keys = read(STDIN_FILENO, &key, 1) == 1;
    *quit = key == 'q' || key == 'Q';
    if (!view->shown || *quit || (clock_now() < view->next_refresh && !resized) ||
        !session_count(view->session))
        return NULL;
    view->next_refresh = clock_now() + REFRESH_SECONDS;
    return draw(view);
}
