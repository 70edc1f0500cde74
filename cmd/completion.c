/* Completion for shells. Their scripts only pass the words on, so the tables of commands and
 * options stay the one place that knows them. */
#include "memattach/cli/command.h"

#include "memattach/base/text.h"
#include "memattach/target/listing.h"

#include <ctype.h>
#include <string.h>

static const char bash_script[] = "# Completion of memattach for bash.\n"
                                  "_memattach() {\n"
                                  "  local lines start program=${COMP_WORDS[0]/#\\~/$HOME}\n"
                                  "  mapfile -t lines < <(\"$program\" completion words -- \\\n"
                                  "    \"${COMP_WORDS[@]:1:COMP_CWORD}\" 2>/dev/null)\n"
                                  "  COMPREPLY=()\n"
                                  "  case ${lines[0]-} in\n"
                                  "  words)\n"
                                  "    lines=(\"${lines[@]:1}\")\n"
                                  "    COMPREPLY=(\"${lines[@]%%:*}\")\n"
                                  "    ;;\n"
                                  "  files) compopt -o default ;;\n"
                                  "  program*)\n"
                                  "    start=${lines[0]#* }\n"
                                  "    if declare -F _command_offset >/dev/null; then\n"
                                  "      _command_offset \"$start\"\n"
                                  "    elif ((start == COMP_CWORD)); then\n"
                                  "      mapfile -t COMPREPLY < <(compgen -c -- \"$2\")\n"
                                  "    else\n"
                                  "      compopt -o default\n"
                                  "    fi\n"
                                  "    ;;\n"
                                  "  esac\n"
                                  "}\n"
                                  "complete -F _memattach memattach\n";

static const char zsh_script[] =
    "#compdef memattach\n"
    "_memattach() {\n"
    "  local -a lines\n"
    "  local program=${${(Q)words[1]}/#\\~/$HOME}\n"
    "  lines=(${(f)\"$($program completion words -- \"${(@)words[2,CURRENT]}\" 2>/dev/null)\"})\n"
    "  compset -P '--[^=]#='\n"
    "  case $lines[1] in\n"
    "  words)\n"
    "    shift lines\n"
    "    lines=(\"${(@)lines//\\\\/\\\\\\\\}\")\n"
    "    _describe memattach lines\n"
    "    ;;\n"
    "  files) _files ;;\n"
    "  program*)\n"
    "    shift ${lines[1]#* } words\n"
    "    (( CURRENT -= ${lines[1]#* } ))\n"
    "    _normal\n"
    "    ;;\n"
    "  esac\n"
    "}\n"
    "if [[ $funcstack[1] == _memattach ]]; then\n"
    "  _memattach \"$@\"\n"
    "else\n"
    "  compdef _memattach memattach\n"
    "fi\n";

/* The parser's state after the words before the cursor. */
struct position {
    const struct command *command;
    const struct option_row *option; /* the option whose value comes next */
    int operands;
    size_t program; /* the number of the first word of another program, or 0 */
    bool options_ended;
};

static void offer(const char *typed, const char *word, const char *description)
{
    if (strncmp(word, typed, strlen(typed)) != 0)
        return;
    AUTO_FREE char *text = text_to_printable(description);
    const char *sentence_end = text ? strstr(text, ". ") : NULL;
    size_t length = sentence_end ? (size_t)(sentence_end - text) : text ? strlen(text) : 0;
    printf("%s%s%.*s\n", word, length ? ":" : "", (int)length, length ? text : "");
}

static void offer_choices(const char *typed, const char *choices)
{
    AUTO_FREE char *copy = strdup(choices);
    for (char *rest = copy, *choice; (choice = strsep(&rest, "|"));)
        offer(typed, choice, "");
}

static struct error *offer_pids(const char *typed)
{
    AUTO(vec_deinit) struct listing listing = {0};
    TRY(listing_take(&listing, false));
    VEC_EACH (process, &listing) {
        char pid[16];
        (void)snprintf(pid, sizeof(pid), "%d", process->pid);
        offer(typed, pid, process->command);
    }
    return NULL;
}

static void offer_options(const char *typed, const struct command *command)
{
    for (const struct option_row *row = option_rows; row->name; row++) {
        char word[64];
        (void)snprintf(word, sizeof(word), "--%s", row->name);
        if (option_is_for(row, command))
            offer(typed, word, row->help);
    }
}

/* The option whose value comes after this word, or after its "=". */
static const struct option_row *option_with_value(const char *word)
{
    size_t length = strcspn(word, "=");
    bool is_long = word[1] == '-';
    for (const char *letter = word + 1; *letter; letter++)
        for (const struct option_row *row = option_rows; row->name; row++) {
            if (row->value && !is_long && row->letter == *letter)
                return letter[1] ? NULL : row;
            if (row->value && is_long && strlen(row->name) == length - 2 &&
                !strncmp(row->name, word + 2, length - 2))
                return row;
        }
    return NULL;
}

/* bash makes three words of --by=class. */
static struct position read_words(char *const *words, size_t count)
{
    struct position at = {0};
    for (size_t i = 0; i < count && !at.program; i++) {
        const char *word = words[i];
        if (at.option)
            at.option = strcmp(word, "=") ? NULL : at.option;
        else if (!at.options_ended && !strcmp(word, "--"))
            at.options_ended = true;
        else if (!at.options_ended && *word == '-')
            at.option = strchr(word, '=') ? NULL : option_with_value(word);
        else if (!at.command)
            at.command = command_find(word);
        else if (at.command->runs_program)
            at.program = i + 1;
        else
            at.operands++;
    }
    return at;
}

static struct error *complete_value(const struct option_row *row, const struct command *command,
                                    const char *typed)
{
    puts(strcmp(row->value, "FILE") ? "words" : "files");
    if (strchr(row->value, '|') && islower((unsigned char)*row->value)) /* not SIZE|PERCENT */
        offer_choices(typed, option_value_for(row, command).text);
    return strcmp(row->value, "PID") ? NULL : offer_pids(typed);
}

/* The first line is "words", "files" or "program N". Words follow, each as WORD[:DESCRIPTION]. */
static struct error *complete(char *const *words, size_t count)
{
    const char *typed = words[count - 1];
    struct position at = read_words(words, count - 1);
    const struct command *command = at.command ? at.command : command_find(DEFAULT_COMMAND);
    bool is_option = *typed == '-' && !at.options_ended && !at.option;
    if (at.program || (command->runs_program && !is_option && !at.option)) {
        printf("program %zu\n", at.program ? at.program : count);
        return NULL;
    }
    if (is_option && strchr(typed, '=') && option_with_value(typed))
        return complete_value(option_with_value(typed), command, strchr(typed, '=') + 1);
    if (at.option)
        return complete_value(at.option, command, strcmp(typed, "=") ? typed : "");

    bool wants_operand = !is_option && at.operands < command->most_operands;
    bool wants_command =
        (!at.command && !is_option) || (wants_operand && !strcmp(command->name, "help"));
    bool has_choices = !strchr(command->synopsis, ' ') && strchr(command->synopsis, '|');
    puts(wants_operand && !wants_command && !has_choices ? "files" : "words");
    if (wants_command)
        for (const struct command *const *each = commands; *each; each++)
            offer(typed, (*each)->name, (*each)->summary);
    else if (wants_operand && has_choices)
        offer_choices(typed, command->synopsis);
    else if (!wants_operand)
        offer_options(typed, command);
    return NULL;
}

static struct error *run_completion(struct options *options, int *status)
{
    (void)status;
    const char *what = options->operands.items[0];
    size_t more = options->operands.count - 1;
    if (!strcmp(what, "words") && more)
        return complete(options->operands.items + 1, more);
    if (more || (strcmp(what, "bash") != 0 && strcmp(what, "zsh") != 0))
        return error_of(ERROR_USAGE, "`completion` takes one word, bash or zsh");
    (void)fputs(strcmp(what, "bash") ? zsh_script : bash_script, stdout);
    return NULL;
}

const struct command completion_command = {
    .name = "completion",
    .synopsis = "bash|zsh",
    .summary = "print the script for tab completion in bash or zsh",
    .description = "Tab then completes commands, options and their values, and the PIDs of Ruby "
                   "processes after -p. Installing memattach sets this up already.",
    .examples =
        {
            {"source <(memattach completion bash)", "Turn it on in the current bash."},
            {"source <(memattach completion zsh)",
             "Turn it on in the current zsh, after compinit."},
        },
    .least_operands = 1,
    .most_operands = ANY_NUMBER,
    .run = run_completion,
};
