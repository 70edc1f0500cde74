/* Parsers for `struct option_row`. The comment gives the type of the field. */
#pragma once

#include "memattach/cli/options.h"

typedef struct error *option_parser(const struct option_row *row, const char *text, void *field);

option_parser option_flag;     /* bool */
option_parser option_count;    /* uint32_t, from 0 */
option_parser option_positive; /* uint32_t, from 1 */
option_parser option_time;     /* double: seconds above 0 */
option_parser option_choice;   /* an enum, in the order of the row's `value` */
option_parser option_text;     /* const char *, not empty */
option_parser option_regex;    /* const char * that compiles */
option_parser option_pids;     /* struct pid_list */
