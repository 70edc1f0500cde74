/* ncurses writes to a file in memory, because it would wait for ever on a terminal that has stopped
 * (Ctrl-S, a dead SSH link). So this file manages the real terminal's modes and size. */
#include "terminal.h"
#include "memattach/cli/output.h"

#include "memattach/base/clock.h"

#include <curses.h>
#include <errno.h>
#include <fcntl.h>
#include <langinfo.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <termios.h>

#define ESCAPE_MILLISECONDS 50
#define SUSPEND_SECONDS 1.0
#define LARGEST_SIDE 1000
#define CONTROL_L 12

static struct {
    SCREEN *screen;
    FILE *tty;    /* opened anew, so that O_NONBLOCK does not affect the shell */
    FILE *outbox; /* what ncurses has written */
    off_t sent;
    struct termios original;
    char exit_sequence[128]; /* restores the screen */
    bool taken, unicode;
    attr_t inks[INK_COUNT];
} terminal;

static bool is_in_foreground(void)
{
    return tcgetpgrp(fileno(terminal.tty)) == getpgrp();
}

bool terminal_is_ready(void)
{
    char bytes[4096];
    int outbox = fileno(terminal.outbox);
    for (ssize_t size; (size = pread(outbox, bytes, sizeof(bytes), terminal.sent)) > 0;) {
        ssize_t written = write(fileno(terminal.tty), bytes, (size_t)size);
        if (written < 0 && errno == EAGAIN)
            return false;
        terminal.sent += written > 0 ? written : size; /* a closed terminal needs no more */
    }
    if (terminal.sent && !ftruncate(outbox, 0))
        terminal.sent = lseek(outbox, 0, SEEK_SET);
    return true;
}

static void send_all(double seconds, int cancel)
{
    struct pollfd sources[] = {{fileno(terminal.tty), POLLOUT, 0}, {cancel, POLLIN, 0}};
    double end = clock_now() + seconds;
    while (!terminal_is_ready() && !sources[1].revents && (cancel >= 0 || clock_now() < end))
        poll(sources, COUNT_OF(sources), 100);
}

static void on_signal(int number)
{
    if (number == SIGTSTP)
        return;
    if (terminal.taken) {
        tcsetattr(fileno(terminal.tty), TCSANOW, &terminal.original);
        (void)!write(fileno(terminal.tty), terminal.exit_sequence, strlen(terminal.exit_sequence));
    }
    (void)raise(number);
}

/* Restores the terminal after a crash or an unusual signal. Also, unless SIGTSTP has a handler,
 * ncurses ignores it during each refresh, which would drop a pending Ctrl-Z. */
static void handle_signals(void)
{
    static const int numbers[] = {SIGTSTP, SIGSEGV, SIGBUS, SIGABRT, SIGFPE,    SIGILL,
                                  SIGTRAP, SIGSYS,  SIGIO,  SIGPROF, SIGVTALRM, SIGPWR};
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = (int)SA_RESETHAND}, before;
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (!sigaction(numbers[i], NULL, &before) && before.sa_handler == SIG_DFL)
            sigaction(numbers[i], &action, NULL);
}

/* A container often lacks the locale that SSH or `docker exec` has passed in. */
static bool choose_locale(void)
{
    const char *name = "";
    for (const char *const *variable = (const char *[]){"LC_ALL", "LC_CTYPE", "LANG", NULL};
         *variable && !(name && *name); variable++)
        name = getenv(*variable);
    if (!setlocale(LC_CTYPE, "") && name && strcasestr(name, "utf"))
        (void)setlocale(LC_CTYPE, "C.UTF-8");
    return !strcmp(nl_langinfo(CODESET), "UTF-8");
}

static void choose_inks(void)
{
    static const struct {
        attr_t attributes;
        short colour; /* 0 is the terminal's own */
    } inks[INK_COUNT] = {
        [INK_STRONG] = {A_BOLD, 0},
        [INK_FAINT] = {A_DIM, 0},
        [INK_WARNING] = {A_BOLD, COLOR_YELLOW},
        [INK_TITLES] = {A_REVERSE, 0},
        [INK_SORTED] = {A_REVERSE | A_BOLD, COLOR_YELLOW},
        [INK_CURSOR] = {A_REVERSE, COLOR_CYAN},
        [INK_MEMORY] = {A_NORMAL, COLOR_CYAN},
        [INK_RATE] = {A_NORMAL, COLOR_GREEN},
        [INK_GC] = {A_NORMAL, COLOR_MAGENTA},
        [INK_MAJOR_GC] = {A_REVERSE, COLOR_MAGENTA},
    };
    bool coloured = output_has_colour(stdout) && has_colors() && start_color() == OK &&
                    use_default_colors() == OK;
    for (int ink = 0; ink < INK_COUNT; ink++) {
        terminal.inks[ink] = inks[ink].attributes;
        if (coloured && inks[ink].colour && init_pair((short)ink, inks[ink].colour, -1) == OK)
            terminal.inks[ink] |= (attr_t)COLOR_PAIR(ink);
    }
}

/* Terminals send these whatever their descriptions say, depending on a mode. */
static void define_keys(void)
{
    static const struct {
        const char *tail;
        int key;
    } keys[] = {{"A", KEY_UP},     {"B", KEY_DOWN},   {"C", KEY_RIGHT}, {"D", KEY_LEFT},
                {"H", KEY_HOME},   {"F", KEY_END},    {"1~", KEY_HOME}, {"4~", KEY_END},
                {"5~", KEY_PPAGE}, {"6~", KEY_NPAGE}, {"Z", KEY_BTAB}};
    for (size_t i = 0; i < 2 * COUNT_OF(keys); i++) {
        char sequence[8];
        (void)snprintf(sequence, sizeof(sequence), "\033%c%s", "[O"[i % 2], keys[i / 2].tail);
        if (!key_defined(sequence))
            define_key(sequence, keys[i / 2].key);
    }
}

static const char *capability(const char *name)
{
    const char *text = tigetstr(name);
    return text ? text : "";
}

static bool start_curses(void)
{
    handle_signals();
    terminal.unicode = choose_locale();
    terminal.screen = newterm(NULL, terminal.outbox, terminal.tty);
    if (!terminal.screen && !setenv("TERMINFO", FALLBACK_TERMINFO, true))
        terminal.screen = newterm("memattach", terminal.outbox, terminal.tty);
    if (!terminal.screen || !*capability("cup"))
        return false;
    (void)snprintf(terminal.exit_sequence, sizeof(terminal.exit_sequence), "%s%s%s",
                   capability("rmkx"), capability("cnorm"), capability("rmcup"));
    choose_inks();
    noecho();
    nodelay(stdscr, TRUE);
    keypad(stdscr, TRUE);
    define_keys();
    set_escdelay(ESCAPE_MILLISECONDS);
    typeahead(-1);
    curs_set(0);
    endwin();
    return true;
}

static void release(void)
{
    if (terminal.screen)
        delscreen(terminal.screen);
    scope_fclose(&terminal.tty);
    scope_fclose(&terminal.outbox);
    memset(&terminal, 0, sizeof(terminal));
    (void)setlocale(LC_CTYPE, "C");
}

bool terminal_open(void)
{
    const char *name = getenv("TERM");
    if (tcgetpgrp(STDOUT_FILENO) < 0 || !name || !*name)
        return false;
    /* After su, only /dev/tty can be opened, and a bare chroot has only /proc. */
    int flags = O_RDWR | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, tty = open("/dev/tty", flags);
    terminal.tty = fdopen(tty >= 0 ? tty : open("/proc/self/fd/1", flags), "r");
    terminal.outbox = fdopen(memfd_create("screen", MFD_CLOEXEC), "w");
    if (!terminal.tty || !terminal.outbox || !start_curses()) {
        release();
        return false;
    }
    /* Skips what ncurses wrote while starting and suspending itself. */
    terminal.sent = lseek(fileno(terminal.outbox), 0, SEEK_CUR);
    return true;
}

static bool take(void)
{
    int tty = fileno(terminal.tty);
    if (!terminal.taken && tcgetattr(tty, &terminal.original))
        return false;
    struct termios modes = terminal.original;
    modes.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    modes.c_lflag |= NOFLSH; /* or Ctrl-C could cut an escape sequence in two */
    modes.c_oflag &= ~(tcflag_t)ONLCR;
    modes.c_cc[VMIN] = 1;
    modes.c_cc[VTIME] = 0;
    clearok(curscr, TRUE);
    return !tcsetattr(tty, TCSANOW, &modes);
}

static void leave(void)
{
    if (!isendwin())
        endwin();
    terminal_is_ready();
    if (terminal.taken && is_in_foreground()) {
        tcflush(fileno(terminal.tty), TCIFLUSH);
        tcsetattr(fileno(terminal.tty), TCSANOW, &terminal.original);
    }
    terminal.taken = false;
}

bool terminal_keep(bool *stale)
{
    if (!is_in_foreground()) {
        leave();
        return false;
    }
    *stale |= !terminal.taken || isendwin();
    terminal.taken = terminal.taken || take();
    struct winsize size = {0};
    ioctl(fileno(terminal.tty), TIOCGWINSZ, &size);
    int height = size.ws_row ? MIN(size.ws_row, LARGEST_SIDE) : 24;
    int width = size.ws_col ? MIN(size.ws_col, LARGEST_SIDE) : 80;
    if (is_term_resized(height, width)) {
        resize_term(height, width);
        clearok(curscr, TRUE);
        *stale = true;
    }
    return terminal.taken;
}

void terminal_suspend(void)
{
    leave();
    send_all(SUSPEND_SECONDS, -1);
}

void terminal_resume(void)
{
    if (terminal.taken && is_in_foreground() && take() && !isendwin())
        endwin();
}

void terminal_close(int cancel)
{
    leave();
    send_all(0, cancel);
    release();
}

int terminal_input(void)
{
    return terminal.taken && !isendwin() ? fileno(terminal.tty) : -1;
}

int terminal_key(void)
{
    static const int presses[][2] = {
        {KEY_UP, PRESS_UP},         {KEY_DOWN, PRESS_DOWN},
        {KEY_LEFT, PRESS_LEFT},     {KEY_RIGHT, PRESS_RIGHT},
        {KEY_PPAGE, PRESS_PAGE_UP}, {KEY_NPAGE, PRESS_PAGE_DOWN},
        {KEY_HOME, PRESS_HOME},     {KEY_END, PRESS_END},
        {KEY_BTAB, PRESS_BACK_TAB}, {KEY_BACKSPACE, PRESS_BACKSPACE},
        {'\b', PRESS_BACKSPACE},    {0x7f, PRESS_BACKSPACE},
        {KEY_ENTER, '\n'},          {'\r', '\n'},
    };
    int key = terminal_input() < 0 ? ERR : getch();
    for (size_t i = 0; i < COUNT_OF(presses); i++)
        if (key == presses[i][0])
            return presses[i][1];
    if (key == CONTROL_L)
        clearok(curscr, TRUE);
    if (key != PRESS_ESCAPE)
        return key >= KEY_MIN ? 0 : key;
    /* The letters of an unknown sequence must not act as keys. */
    key = getch();
    if (key != '[' && key != 'O') {
        if (key != ERR)
            ungetch(key);
        return PRESS_ESCAPE;
    }
    while ((key = getch()) != ERR && key < '@')
        ;
    return 0;
}

struct canvas terminal_canvas(void)
{
    return (struct canvas){.width = COLS, .height = LINES, .unicode = terminal.unicode};
}

static void paint_span(const struct span *span)
{
    move(span->y, span->x);
    attrset((int)terminal.inks[span->ink]);
    for (const char *at = span->text; *at;) {
        wchar_t character;
        size_t length = mbrtowc(&character, at, strnlen(at, MB_CUR_MAX), &(mbstate_t){0});
        /* The layout has left two columns for what this locale does not know. */
        if (length > MB_CUR_MAX || wcwidth(character) < 0)
            addstr("??");
        else
            addnwstr(&character, 1);
        at += length > MB_CUR_MAX ? 1 : length;
    }
}

void terminal_paint(const struct canvas *canvas)
{
    erase();
    VEC_EACH (span, &canvas->spans)
        paint_span(span);
    refresh();
    terminal_is_ready();
}
