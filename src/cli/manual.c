/* The man page, from the tables of commands, options and keys. */
#include "memattach/cli/command.h"

#include "memattach/render/dashboard.h"

#include <string.h>

static const struct legend exit_statuses[] = {
    {"0", "Success. For `leaks`, nothing grows; for `detach`, the process is no longer patched."},
    {"1", "Failure. The message gives the cause, the remedy, and whether the process was changed."},
    {"2", "Wrong usage, or no -p when several Ruby processes are visible."},
    {"3", "`leaks` found something that grows."},
    {"4", "`leaks` had too little evidence for a verdict."},
    {0},
};

static const struct legend variables[] = {
    {"NO_COLOR", "If set and not empty, turns off colour."},
    {"TERM", "If unset or `dumb`, there is no live view."},
    {"LC_ALL, LC_CTYPE, LANG", "The live view uses only ASCII unless the locale is UTF-8."},
    {0},
};

/* What stands between backquotes becomes bold. */
static void print_escaped(const char *text)
{
    for (bool bold = false; *text; text++) {
        const char *escape = *text == '\\'    ? "\\e"
                             : *text == '-'   ? "\\-"
                             : *text == '\''  ? "\\(aq"
                             : *text != '`'   ? NULL
                             : (bold = !bold) ? "\\fB"
                                              : "\\fR";
        printf("%.*s", escape ? (int)strlen(escape) : 1, escape ? escape : text);
    }
}

static void print_line(const char *text)
{
    printf("\\&");
    print_escaped(text);
    putchar('\n');
}

static void print_item(const char *term, const char *meaning)
{
    printf(".TP\n\\fB");
    print_escaped(term);
    puts("\\fR");
    print_line(meaning);
}

static void print_command(const struct command *command)
{
    printf(".SS memattach %s ", command->name);
    print_escaped(command->synopsis);
    printf("\n%c", command->summary[0] - 'a' + 'A');
    print_escaped(command->summary + 1);
    puts(".");
    if (command->description)
        print_line(command->description);
    if (command->alias)
        printf("\\fBmemattach %s\\fR is the same.\n", command->alias);
    const char *lead = ".PP\nOptions: ";
    for (const struct option_row *row = option_rows; row->name; row++) {
        if (!row->commands || !option_is_for(row, command))
            continue;
        printf("%s\\-\\-", lead);
        print_escaped(row->name);
        lead = ",\n";
    }
    if (*lead == ',')
        puts(".");
    for (size_t i = 0; i < COUNT_OF(command->examples) && command->examples[i].command_line; i++)
        print_item(command->examples[i].command_line, command->examples[i].meaning);
}

static void print_option(const struct option_row *row)
{
    char term[200], letter[] = {'-', row->letter, ',', ' ', '\0'};
    (void)snprintf(term, sizeof(term), "%s--%s%s%s", row->letter ? letter : "", row->name,
                   row->value ? " " : "", row->value ? row->value : "");
    print_item(term, row->help);
    if (row->initial)
        printf("Default: %s.\n", row->initial);
}

static void print_section(const char *heading, const struct legend *legend)
{
    printf(".SH %s\n", heading);
    for (; legend->term; legend++)
        if (*legend->term)
            print_item(legend->term, legend->meaning);
}

void manual_print(void)
{
    puts(".TH MEMATTACH 1 " MANUAL_DATE " \"memattach " MEMATTACH_VERSION "\" \"User Commands\"\n"
         ".nh\n"
         ".ad l\n"
         ".SH NAME\n"
         "memattach \\- tell why a running Ruby process is growing\n"
         ".SH SYNOPSIS\n"
         "\\fBmemattach\\fR [\\fICOMMAND\\fR] [\\fIOPTIONS\\fR]\n"
         ".SH DESCRIPTION\n"
         "memattach attaches to a Ruby process by its PID, counts every object that is\n"
         "allocated and freed, reports what survives and what holds it, and then restores\n"
         "the process to its original state.\n"
         "It needs no gem, no restart and no debug symbols, but it needs permission to\n"
         ".BR ptrace (2)\n"
         "the process.\n"
         ".PP\n"
         "Reports go to standard output, and everything else to standard error.\n"
         ".SH COMMANDS");
    for (const struct command *const *command = commands; *command; command++)
        print_command(*command);
    puts(".SH OPTIONS");
    for (const struct option_row *row = option_rows; row->name; row++)
        print_option(row);
    print_section("LIVE VIEW", dashboard_legends);
    print_section("ENVIRONMENT", variables);
    print_section("EXIT STATUS", exit_statuses);
    puts(".SH SEE ALSO\n"
         ".BR ruby (1),\n"
         ".BR ptrace (2)\n"
         ".PP\n"
         "The full manual is installed in \\fIshare/doc/memattach\\fR.");
}
