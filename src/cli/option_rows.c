/* Every option, in the order of --help. */
#include "option_values.h"

#define FIELD(member) offsetof(struct options, member)

const struct option_row option_rows[] = {
    {"pid", 'p', "PID", "profile detach check heap leaks why trace",
     "The process to attach to; may be repeated. Default: the only visible Ruby process.",
     option_pids, FIELD(pids), NULL},
    {"duration", 'd', "TIME", "profile run heap leaks why trace",
     "Profile for this long: 15, 0.5, 90s, 10m, 2h. Default: until q, Ctrl-C, SIGTERM, SIGHUP or "
     "the process exits.",
     option_time, FIELD(duration), NULL},
    {"interval", 0, "TIME", "profile run",
     "Write a profile this often, without detaching. The name given to -o must contain %t.",
     option_time, FIELD(interval), NULL},
    {"subprocesses", 's', NULL, "profile run leaks trace",
     "Include Ruby child processes at any depth, also those forked later.", option_flag,
     FIELD(subprocesses), NULL},
    {"top", 'n', "N", "profile run report diff leaks why trace",
     "Rows to show in each table; 0 shows all.", option_count, FIELD(report.top), "20"},
    {"by", 0, "class|site|file|gem|stack", "profile run report diff",
     "How to group objects; a site is a file and line. Default: one table of classes and one of "
     "sites.",
     option_choice, FIELD(report.by), NULL},
    {"sort", 0, "allocated|live|bytes", "profile run report diff",
     "What to sort rows by, and to count in collapsed stacks. `bytes` means live bytes.",
     option_choice, FIELD(report.sort), "allocated"},
    {"focus", 0, "REGEX", "profile run report diff",
     "Show only objects whose class, file or any frame matches.", option_regex, FIELD(report.focus),
     NULL},
    {"ignore", 0, "REGEX", "profile run report diff",
     "Leave out objects whose class, file or any frame matches.", option_regex,
     FIELD(report.ignore), NULL},
    {"format", 'f', "text|json|pprof|collapsed|speedscope|html",
     "profile run report diff list check heap leaks why trace",
     "The output format. Default: from the extension of the file given to -o, else text.",
     option_choice, FIELD(report.format), NULL},
    {"output", 'o', "FILE", "profile run report diff list check heap leaks why trace",
     "The file to write. In the name, %p is the PID, %t the time and %% a percent sign. Default: "
     "standard output.",
     option_text, FIELD(output), NULL},
    {"native", 0, NULL, "profile run check leaks",
     "Also track malloc and free, by library and Ruby line, and show what RSS consists of.",
     option_flag, FIELD(native), NULL},
    {"stack-rate", 0, "N", "profile run leaks",
     "Record a call stack for 1 object in N on average; 1 is every object, 0 none.", option_count,
     FIELD(stack_rate), "384"},
    {"sample", 0, "N", "profile run",
     "Track only 1 object in N. This lowers the overhead, and makes every count an estimate.",
     option_positive, FIELD(sample_rate), "1"},
    {"slow-path", 0, NULL, "profile run check leaks why trace",
     "Send every allocation through the allocator's slow path instead of hooking the fast one. The "
     "counts are the same, and the overhead is higher.",
     option_flag, FIELD(slow_path), NULL},
    {"no-snapshot", 0, NULL, "leaks",
     "Take no snapshots, and so avoid their pauses. A verdict then needs three major GCs, and "
     "cannot say what holds the objects.",
     option_flag, FIELD(no_snapshot), NULL},
    {"strings", 0, NULL, "profile run report diff list detach check heap leaks why trace",
     "Show text that may be secret: do not mask command lines and request paths, and include the "
     "contents of Strings in snapshots.",
     option_flag, FIELD(strings), NULL},
    {"gc", 0, NULL, "profile run heap leaks why",
     "Force a major GC before each report, so that old garbage is not counted as live; with `leaks "
     "--no-snapshot`, before each measurement. Snapshots never include garbage, and ignore this.",
     option_flag, FIELD(gc), NULL},
    {"requests", 0, NULL, "trace",
     "Write a line for each Rack request as it ends, and a summary by endpoint.", option_flag,
     FIELD(requests), NULL},
    {"summary", 0, "FILE", "trace",
     "With --requests, write the summary to this file, as JSON if the name ends in .json. Default: "
     "after the requests, or to standard error if they are JSON.",
     option_text, FIELD(summary), NULL},
    {"allow-seccomp", 0, NULL, "profile run detach check heap leaks why trace",
     "Attach even if the process has a seccomp filter that memattach cannot check, as happens from "
     "another container. A filter that forbids memattach's system calls may kill the process.",
     option_flag, FIELD(allow_seccomp), NULL},
    {"man", 0, NULL, "help", "Print the man page.", option_flag, FIELD(man), NULL},
    {"help", 'h', NULL, NULL, "Show this help.", option_flag, FIELD(help), NULL},
    {"version", 'V', NULL, NULL, "Show the version.", option_flag, FIELD(version), NULL},
    {0},
};
