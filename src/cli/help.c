/* --help, from the tables of commands and options. */
#include "memattach/cli/command.h"

#include <string.h>

#define WIDTH 80
#define OPTION_COLUMN 24
#define EXAMPLE_COLUMN 6

/* Goes on from `column`, and starts later lines at `indent`. Returns the column reached. */
static int print_wrapped(const char *text, int column, int indent)
{
    for (; *text; text += strspn(text, " ")) {
        int length = (int)strcspn(text, " ");
        if (column > indent && column + 1 + length > WIDTH) {
            putchar('\n');
            column = 0;
        }
        int gap = column > indent ? 1 : indent - column;
        column += printf("%*s%.*s", gap, "", length, text);
        text += length;
    }
    return column;
}

static void print_paragraph(const char *text, int indent)
{
    print_wrapped(text, 0, indent);
    putchar('\n');
}

static void print_option(const struct option_row *row, const struct command *command)
{
    int column = row->letter ? printf("  -%c, --%s", row->letter, row->name)
                             : printf("      --%s", row->name);
    if (row->value)
        column += printf(" %s", option_value_for(row, command).text);
    if (column + 2 > OPTION_COLUMN) {
        putchar('\n');
        column = 0;
    }
    bool is_folder = row->letter == 'o' && command->writes_folder;
    column = print_wrapped(is_folder ? "Where incidents go. Default: ./incidents." : row->help,
                           column, OPTION_COLUMN);
    if (row->initial) {
        char initial[64];
        (void)snprintf(initial, sizeof(initial), "Default: %s.", row->initial);
        print_wrapped(initial, column, OPTION_COLUMN);
    }
    putchar('\n');
}

static void print_details(const struct command *command)
{
    if (command->description) {
        putchar('\n');
        print_paragraph(command->description, 0);
    }
    puts("\nOptions:");
    for (const struct option_row *row = option_rows; row->name; row++)
        if (option_is_for(row, command))
            print_option(row, command);
    for (size_t i = 0; i < COUNT_OF(command->examples) && command->examples[i].command_line; i++) {
        printf("%s  %s\n", i ? "" : "\nExamples:\n", command->examples[i].command_line);
        print_paragraph(command->examples[i].meaning, EXAMPLE_COLUMN);
    }
}

static void print_overview(void)
{
    puts("Usage: memattach [COMMAND] [OPTIONS]\n\n"
         "Shows what a running Ruby process allocates and keeps, with no gem or restart.\n\n"
         "Commands (the default is " DEFAULT_COMMAND "):");
    for (const struct command *const *command = commands; *command; command++)
        printf("  %-10s %s\n", (*command)->name, (*command)->summary);
    print_details(command_find(DEFAULT_COMMAND));
    puts("\n`memattach COMMAND --help` shows the options and examples of a command.");
}

void help_print(const struct command *command)
{
    if (!command) {
        print_overview();
        return;
    }
    printf("Usage: memattach %s %s\n  %s\n", command->name, command->synopsis, command->summary);
    if (command->alias)
        printf("  (`memattach %s` is the same)\n", command->alias);
    print_details(command);
}
