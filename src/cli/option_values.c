#include "option_values.h"

#include <limits.h>
#include <regex.h>
#include <string.h>

#define DIGITS "0123456789"
#define MOST_COUNT 1000000000
#define LEAST_SECONDS 0.001
#define MOST_SECONDS (10 * 365 * 86400.0)

static struct error *refuse(const struct option_row *row, const char *text, const char *wanted)
{
    return error_of(ERROR_USAGE, "--%s takes %s, not '%s'", row->name, wanted, text);
}

/* strtoul() alone would take signs, spaces and trailing rubbish. */
static bool read_number(const char *text, size_t length, unsigned long least, uint32_t *number)
{
    unsigned long value = strtoul(text, NULL, 10);
    *number = (uint32_t)value;
    return length && strspn(text, DIGITS) == length && value >= least && value <= MOST_COUNT;
}

struct error *option_flag(const struct option_row *row, const char *text, void *field)
{
    (void)row, (void)text;
    *(bool *)field = true;
    return NULL;
}

struct error *option_count(const struct option_row *row, const char *text, void *field)
{
    return read_number(text, strlen(text), 0, field)
               ? NULL
               : refuse(row, text, "a whole number from 0 to a billion");
}

struct error *option_positive(const struct option_row *row, const char *text, void *field)
{
    return read_number(text, strlen(text), 1, field)
               ? NULL
               : refuse(row, text, "a whole number from 1 to a billion");
}

struct error *option_time(const struct option_row *row, const char *text, void *field)
{
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"", 1}, {"ms", 0.001}, {"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86400}};

    char *unit;
    double number = strtod(text, &unit);
    bool is_plain = unit == text + strspn(text, DIGITS ".");
    for (size_t i = 0; is_plain && i < COUNT_OF(units); i++) {
        double seconds = number * units[i].seconds;
        if (!strcmp(unit, units[i].name) && seconds >= LEAST_SECONDS && seconds <= MOST_SECONDS) {
            *(double *)field = seconds;
            return NULL;
        }
    }
    return refuse(row, text, "a time from 1ms to 3650d, such as 15, 0.5, 90s, 10m or 2h");
}

struct error *option_choice(const struct option_row *row, const char *text, void *field)
{
    const char *choice = row->value;
    for (unsigned index = 0; *choice; index++) {
        size_t length = strcspn(choice, "|");
        if (length == strlen(text) && !strncmp(choice, text, length)) {
            memcpy(field, &index, sizeof(index));
            return NULL;
        }
        choice += length + (choice[length] == '|');
    }
    return refuse(row, text, row->value);
}

struct error *option_text(const struct option_row *row, const char *text, void *field)
{
    *(const char **)field = text;
    return *text ? NULL
                 : error_of(ERROR_USAGE, "--%s needs a %s, but it is empty", row->name, row->value);
}

struct error *option_regex(const struct option_row *row, const char *text, void *field)
{
    if (*(const char **)field)
        return error_of(ERROR_USAGE, "--%s is given twice; join the patterns as 'one|other'",
                        row->name);
    regex_t regex;
    int code = regcomp(&regex, text, REG_EXTENDED | REG_NOSUB);
    if (code) {
        char reason[128];
        regerror(code, &regex, reason, sizeof(reason));
        return error_of(ERROR_USAGE, "--%s takes a POSIX extended regular expression, not '%s': %s",
                        row->name, text, reason);
    }
    regfree(&regex);
    return option_text(row, text, field);
}

static struct error *add_pid(struct pid_list *pids, int pid)
{
    VEC_EACH (known, pids)
        if (*known == pid)
            return NULL;
    return VEC_PUSH(pids, pid);
}

/* Also takes a list, as pgrep and pidof print it. */
struct error *option_pids(const struct option_row *row, const char *text, void *field)
{
    for (const char *at = text;; at++) {
        size_t length = strcspn(at, ", \n");
        uint32_t pid;
        if (!read_number(at, length, 1, &pid))
            return refuse(row, text, "a process ID (`memattach list` shows them)");
        TRY(add_pid(field, (int)pid));
        at += length;
        if (!*at)
            return NULL;
    }
}
