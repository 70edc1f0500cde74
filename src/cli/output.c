#include "memattach/cli/output.h"
#include "destination.h"
#include "memattach/cli/notice.h"

#include "memattach/render/render.h"

#include <fcntl.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>

static const struct {
    const char *suffix;
    enum report_format format;
} suffixes[] = {
    {".speedscope.json", REPORT_SPEEDSCOPE},
    {".json", REPORT_JSON},
    {".pb.gz", REPORT_PPROF},
    {".pprof", REPORT_PPROF},
    {".folded", REPORT_COLLAPSED},
    {".collapsed", REPORT_COLLAPSED},
    {".html", REPORT_HTML},
    {".htm", REPORT_HTML},
};

enum report_format output_format_of(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        size_t length = strlen(suffixes[i].suffix);
        if (strlen(name) >= length && !strcasecmp(name + strlen(name) - length, suffixes[i].suffix))
            return suffixes[i].format;
    }
    return REPORT_TEXT;
}

bool output_has_colour(FILE *file)
{
    const char *no_colour = getenv("NO_COLOR"), *terminal = getenv("TERM");
    return isatty(fileno(file)) && !(no_colour && *no_colour) && terminal &&
           strcmp(terminal, "dumb") != 0;
}

static bool has_pattern(const char *pattern, char letter)
{
    for (; pattern && *pattern; pattern++)
        if (*pattern == '%' && pattern[1] && *++pattern == letter)
            return true;
    return false;
}

static struct error *expand(const char *pattern, int pid, const char *stamp, char **path)
{
    free(*path);
    char *end = *path = malloc(strlen(pattern) * (strlen(stamp) + sizeof("2147483647")) + 1);
    if (!end)
        return error_no_memory();
    for (const char *at = pattern; *at; at++) {
        if (*at != '%' || *++at == '%')
            *end++ = *at;
        else if (*at != 'p' && *at != 't')
            return error_of(ERROR_USAGE,
                            "-o %s: a %% must be part of %%p (the PID), %%t (the time) or %%%%",
                            pattern);
        else if (strchr(at, '/'))
            return error_of(ERROR_USAGE,
                            "-o %s: %%%c is allowed only in the file's name, not in a directory's",
                            pattern, *at);
        else
            end += *at == 'p' ? sprintf(end, "%d", pid) : sprintf(end, "%s", stamp);
    }
    *end = '\0';
    return NULL;
}

/* False for a path that cannot be resolved, so that opening it reports the reason. */
static bool is_taken(const char *path)
{
    AUTO(destination_deinit) struct destination destination = DESTINATION_NONE;
    return succeeded(destination_find(&destination, path, KEEP_LAST_LINK)) && destination.file >= 0;
}

/* Files of the same second get _2, _3 and so on after the time. */
static struct error *choose_path(const char *pattern, int pid, double when, char **path)
{
    char stamp[64];
    struct tm parts = {0};
    gmtime_r(&(time_t){(time_t)when}, &parts);
    size_t length = strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%SZ", &parts);
    stamp[length] = '\0';
    for (unsigned number = 2;; number++) {
        TRY(expand(pattern, pid, stamp, path));
        if (!has_pattern(pattern, 't') || !is_taken(*path))
            return NULL;
        (void)snprintf(stamp + length, sizeof(stamp) - length, "_%u", number);
    }
}

/* The descriptor of ours that the path names, or -1. Opened by name, a file that the shell has
 * opened for appending would be overwritten. */
static int descriptor_of(const char *path)
{
    static const char *const folders[] = {"/dev/fd/", "/proc/self/fd/"};
    if (!strcmp(path, "-") || !strcmp(path, "/dev/stdout"))
        return STDOUT_FILENO;
    if (!strcmp(path, "/dev/stderr"))
        return STDERR_FILENO;
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        if (strncmp(path, folders[i], strlen(folders[i])) != 0)
            continue;
        char *end;
        const char *digits = path + strlen(folders[i]);
        unsigned long number = strtoul(digits, &end, 10);
        return end > digits && !*end && number <= INT_MAX ? (int)number : -1;
    }
    return -1;
}

static struct error *cannot_write(const char *path)
{
    return error_system("cannot write %s", strcmp(path, "-") ? path : "standard output");
}

static struct error *adopt(struct output *output, int fd)
{
    output->file = fd < 0 ? NULL : fdopen(fd, "w");
    if (output->file)
        return NULL;
    struct error *error = cannot_write(output->path);
    scope_close(&fd);
    return error;
}

/* Takes over the destination's folder. */
static struct error *open_temporary(struct output *output, struct destination *destination)
{
    uint64_t random;
    if (destination->file >= 0 &&
        faccessat(destination->folder, destination->name, W_OK, AT_EACCESS))
        return cannot_write(output->path);
    if (getrandom(&random, sizeof(random), 0) < 0)
        return cannot_write(output->path);
    (void)snprintf(output->temporary_name, sizeof(output->temporary_name), ".memattach-%016lx",
                   random);
    int fd = openat(destination->folder, output->temporary_name,
                    O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0)
        return cannot_write(output->path);
    output->is_temporary = true;
    memcpy(output->name, destination->name, sizeof(output->name));
    output->folder = destination->folder;
    destination->folder = -1;
    return adopt(output, fd);
}

static struct error *about(const struct output *output, struct error *cause)
{
    return error_prefix(cause, "cannot write %s: ", output->path);
}

/* A trial does not open a FIFO: that would wait for a reader, and then give it an end of file. */
static struct error *open_path(struct output *output, bool trial)
{
    int fd = descriptor_of(output->path);
    if (fd >= 0)
        return adopt(output, fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
    AUTO(destination_deinit) struct destination destination = DESTINATION_NONE;
    TRY(about(output, destination_find(&destination, output->path, FOLLOW_LAST_LINK)));
    if (destination_is_replaced(&destination)) {
        TRY(about(output, destination_check_replacement(&destination)));
        return open_temporary(output, &destination);
    }
    TRY(about(output, destination_check_stream(&destination)));
    if (!S_ISFIFO(destination.status.st_mode) || !trial)
        return adopt(output, destination_open_stream(&destination));
    return faccessat(destination.folder, destination.name, W_OK, AT_EACCESS)
               ? cannot_write(output->path)
               : NULL;
}

struct error *output_open(struct output *output, const struct options *options, int pid,
                          double when)
{
    const char *pattern = options->output;
    TRY(choose_path(pattern ? pattern : "-", pid, when, &output->path));
    TRY(open_path(output, false));
    output->report = options->report;
    output->report.colour = output_has_colour(output->file);
    struct stat status;
    if (fstat(fileno(output->file), &status) || !S_ISREG(status.st_mode)) {
        progress_begin_silence(&output->progress); /* a pipe may lead to the terminal too */
        return NULL;
    }
    progress_begin(&output->progress, "writing %s", pattern ? output->path : "standard output");
    progress_follow(&output->progress, fileno(output->file));
    return NULL;
}

struct error *output_create(struct output *output, const char *pattern, int pid, double when)
{
    AUTO(destination_deinit) struct destination destination = DESTINATION_NONE;
    TRY(choose_path(pattern, pid, when, &output->path));
    TRY(about(output, destination_find(&destination, output->path, KEEP_LAST_LINK)));
    if (descriptor_of(output->path) >= 0 || destination.file >= 0)
        return error_new("%s already exists; choose another name", output->path);
    return open_temporary(output, &destination);
}

struct error *output_replace(struct output *output, const char *pattern)
{
    AUTO(destination_deinit) struct destination destination = DESTINATION_NONE;
    TRY(choose_path(pattern, 0, 0, &output->path));
    TRY(about(output, destination_find(&destination, output->path, KEEP_LAST_LINK)));
    return open_temporary(output, &destination);
}

bool output_is_a_file(const struct options *options)
{
    AUTO(destination_deinit) struct destination destination = DESTINATION_NONE;
    if (!options->output || descriptor_of(options->output) >= 0)
        return false;
    return !succeeded(destination_find(&destination, options->output, FOLLOW_LAST_LINK)) ||
           destination_is_replaced(&destination);
}

struct error *output_check(const struct options *options)
{
    AUTO(output_deinit) struct output output = {0};
    TRY(choose_path(options->output ? options->output : "-", INT_MAX, 0, &output.path));
    struct error *error = open_path(&output, true);
    if (error && error->system_code) /* other errors name their own remedy */
        return error_suffix(error, "; give -o a file that can be written");
    TRY(error);
    if (options->interval > 0 && output.is_temporary && !has_pattern(options->output, 't'))
        return error_of(ERROR_USAGE,
                        "with --interval, each profile would replace the last in %s; put %%t in "
                        "the name, as in -o 'profiles/%%p-%%t.json'",
                        options->output);
    enum report_format format = options->report.format;
    if (options->interval > 0 && !options->output &&
        (format == REPORT_PPROF || format == REPORT_SPEEDSCOPE || format == REPORT_HTML))
        return error_of(ERROR_USAGE,
                        "in this format each interval needs a file of its own, as with "
                        "-o 'profiles/%%p-%%t.pb.gz'");
    if (format == REPORT_PPROF && output.file && isatty(fileno(output.file)))
        return error_of(ERROR_USAGE, "pprof is a binary format; give it a file with -o");
    if (format == REPORT_HTML && output.file && isatty(fileno(output.file)))
        return error_of(ERROR_USAGE, "HTML is for a browser; give it a file with -o report.html");
    return NULL;
}

struct error *output_flush(FILE *file, const char *name)
{
    return fflush(file) || ferror(file) ? cannot_write(name) : NULL;
}

struct error *output_commit(struct output *output)
{
    TRY(output_flush(output->file, output->path));
    if (!output->is_temporary)
        return NULL;
    if (fsync(fileno(output->file)) ||
        renameat(output->folder, output->temporary_name, output->folder, output->name))
        return cannot_write(output->path);
    close(output->folder);
    output->is_temporary = false;
    return NULL;
}

void output_deinit(struct output *output)
{
    progress_end(&output->progress);
    scope_fclose(&output->file);
    if (output->is_temporary) {
        unlinkat(output->folder, output->temporary_name, 0);
        close(output->folder);
    }
    free(output->path);
    *output = (struct output){0};
}

static struct error *write_profile(const struct options *options, const struct profile *profile)
{
    AUTO(output_deinit) struct output output = {0};
    TRY(output_open(&output, options, profile->pid, profile->started_at));
    TRY(render_profile(output.file, profile, &output.report));
    return output_commit(&output);
}

struct error *output_profile(const struct options *options, const struct profile *profile)
{
    if (options->output || options->report.format != REPORT_TEXT)
        VEC_EACH (warning, &profile->warnings)
            notice("warning: %s", warning->message);
    if (!profile->processes.count || !has_pattern(options->output, 'p'))
        return write_profile(options, profile);
    struct error *first = NULL;
    VEC_EACH (process, &profile->processes)
        error_keep_first(&first, write_profile(options, *process));
    return first;
}
