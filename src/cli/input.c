#include "memattach/cli/input.h"
#include "memattach/cli/command.h"
#include "memattach/cli/progress.h"

#include "memattach/base/mask.h"
#include "memattach/model/profile_file.h"
#include "memattach/model/trace.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

/* memattach saves 255 bytes of a command, each of which may be escaped as four. */
#define LONGEST_COMMAND 1024

static const char *name_of(const struct input *input)
{
    return strcmp(input->path, "-") ? input->path : "standard input";
}

static struct error *named(const struct input *input, struct error *error)
{
    error = error_prefix(error, "%s: ", name_of(input));
    if (!error || error->system_code != ENOMEM)
        return error;
    return error_suffix(
        error, ". Raise memattach's memory limit, or read the file on a machine with more");
}

struct error *input_open(struct input *input, const char *path)
{
    bool is_standard = !strcmp(path, "-");
    struct stat status;
    input->path = path;
    AUTO_CLOSE int fd = is_standard ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status))
        return named(input, error_system("cannot open it"));
    input->size = S_ISREG(status.st_mode) ? (size_t)status.st_size : 0;
    input->file = gzdopen(fd, "r");
    if (!input->file)
        return error_no_memory();
    input->fd = fd;
    fd = -1;
    input->is_snapshot = heap_file_is_snapshot(input->file);
    input->is_incident = !input->is_snapshot && incident_file_is_next(input->file);
    input->is_verdict =
        !input->is_snapshot && !input->is_incident && verdict_file_is_next(input->file);
    /* Other errors are left to the readers, which can name the line. */
    int code;
    (void)gzerror(input->file, &code);
    return code == Z_MEM_ERROR ? named(input, error_no_memory()) : NULL;
}

void input_close(struct input *input)
{
    if (input->file)
        (void)gzclose(input->file);
    input->file = NULL;
}

static struct error *refuse_report(const struct input *input)
{
    if (!input->is_verdict && !input->is_incident)
        return NULL;
    return named(input, error_of(ERROR_USAGE,
                                 "it is %s, which only `memattach report` reads, one at a time",
                                 input->is_verdict ? "a leak verdict" : "an incident"));
}

struct error *input_read_incident(struct input *input, struct incident *incident)
{
    return named(input, incident_load(input->file, incident));
}

struct error *input_read_verdict(struct input *input, struct verdict *verdict)
{
    return named(input, verdict_load(input->file, verdict));
}

static struct error *mask_context(struct profile *profile, const char **name)
{
    char line[REQUEST_LINE_BYTES];
    if (!*name || !strstr(*name, " /"))
        return NULL;
    (void)snprintf(line, sizeof(line), "%s", *name);
    line[request_line_mask(line, strlen(line))] = '\0';
    return profile_text(profile, line, name);
}

static struct error *mask_profile(struct profile *profile)
{
    char command[LONGEST_COMMAND];
    mask_command(profile->command, strlen(profile->command), command, sizeof(command));
    TRY(profile_text(profile, command, &profile->command));
    VEC_EACH (site, &profile->sites)
        TRY(mask_context(profile, &site->context));
    size_t contexts = profile->contexts.count;
    profile->contexts.count = 0; /* some may now be one */
    for (size_t i = 0; i < contexts; i++) {
        TRY(mask_context(profile, &profile->contexts.items[i].name));
        TRY(profile_add_context(profile, profile->contexts.items[i]));
    }
    VEC_EACH (process, &profile->processes)
        TRY(mask_profile(*process));
    return profile->native ? mask_profile(profile->native) : NULL;
}

struct error *input_read_profiles(struct input *input, bool strings, struct profile_list *profiles)
{
    TRY(refuse_report(input));
    if (input->is_snapshot)
        return named(
            input,
            error_of(ERROR_USAGE,
                     "it is a snapshot, which cannot be combined or compared with profiles"));
    PROGRESS(progress, "reading %s", name_of(input));
    size_t first = profiles->count;
    TRY(named(input, profiles_load(input->file, input->size, profiles)));
    for (size_t i = first; !strings && i < profiles->count; i++)
        TRY(mask_profile(profiles->items[i]));
    return NULL;
}

struct error *input_read_heap(struct input *input, bool strings, struct heap *heap)
{
    TRY(refuse_report(input));
    PROGRESS(progress, "reading %s", name_of(input));
    progress_follow(&progress, input->fd);
    struct error *error = heap_file_read(input->file, strings, heap);
    if (!input->is_snapshot)
        error = error_suffix(error, ". `memattach heap` and ObjectSpace.dump_all write snapshots");
    return named(input, error);
}

struct error *input_check_snapshot_options(const struct options *options)
{
    const struct report_options *report = &options->report;
    if (!(TEXT_JSON_OR_HTML & FORMAT_BIT(report->format)))
        return error_of(ERROR_USAGE, "a snapshot can be shown as text, JSON or HTML only");
    if (report->focus || report->ignore ||
        (report->by >= ROWS_BY_FILE && report->by != ROWS_BY_DEFAULT))
        return error_of(
            ERROR_USAGE,
            "--focus, --ignore and every --by but class and site apply only to profiles. For one "
            "class or site of a snapshot, use `memattach why`");
    return NULL;
}
