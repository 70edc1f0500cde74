#include "memattach/cli/incidents.h"
#include "memattach/cli/notice.h"
#include "memattach/cli/output.h"

#include "memattach/base/text.h"
#include "memattach/render/incident.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#define DEFAULT_FOLDER "incidents"
#define OUR_NAMES "incident-[0-9]*T[0-9]*Z*-[0-9]*.@(json|html)"
#define JSON ".json"
#define HTML ".html"

static const char *folder_of(const struct incidents *incidents)
{
    return incidents->options->output ? incidents->options->output : DEFAULT_FOLDER;
}

/* With its parents. A failure shows when a file is written. */
static void make_folder(const char *folder)
{
    AUTO_FREE char *path = strdup(folder);
    for (char *slash = path; slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        (void)mkdir(path, S_IRWXU | S_IRWXG | S_IRWXO);
    }
    (void)mkdir(folder, S_IRWXU);
}

/* A pattern for output_open(): `literal` as it is, and then `rest`. Null without memory. */
static char *pattern_of(const char *literal, size_t length, const char *rest)
{
    char *pattern = malloc(2 * length + strlen(rest) + 1), *end = pattern;
    for (size_t i = 0; pattern && i < length; i++) {
        *end++ = literal[i];
        if (literal[i] == '%')
            *end++ = '%';
    }
    if (pattern)
        memcpy(end, rest, strlen(rest) + 1);
    return pattern;
}

static struct error *create(struct output *output, const char *folder, int pid, double when)
{
    size_t length = strlen(folder);
    AUTO_FREE char *pattern =
        pattern_of(folder, length - (folder[length - 1] == '/'), "/incident-%t-%p" JSON);
    make_folder(folder);
    return pattern ? output_create(output, pattern, pid, when) : error_no_memory();
}

/* A full disk may be emptied while we run, and until then the log tells of incidents. */
struct error *incidents_prepare(const struct incidents *incidents)
{
    AUTO(output_deinit) struct output output = {0};
    struct error *error = create(&output, folder_of(incidents), 0, 0);
    if (!error || (error->system_code != ENOSPC && error->system_code != EDQUOT))
        return error_suffix(error, "; give -o a folder that can be written");
    notice_error(error_suffix(error, ". The watch starts anyway"));
    return NULL;
}

/* Opens the incident's file with this extension, in place of any that is there. */
static struct error *reopen(struct output *output, const char *name, const char *extension)
{
    AUTO_FREE char *pattern = pattern_of(name, strlen(name) - strlen(JSON), extension);
    return pattern ? output_replace(output, pattern) : error_no_memory();
}

static struct error *write_as(struct output *output, const struct incident *incident,
                              enum report_format format)
{
    TRY(render_incident(output->file, incident, &(struct report_options){.format = format}));
    return output_commit(output);
}

static struct error *write_json(const char *folder, const struct incident *incident, char **name)
{
    AUTO(output_deinit) struct output output = {0};
    TRY(*name ? reopen(&output, *name, JSON)
              : create(&output, folder, incident->pid, incident->time));
    TRY(write_as(&output, incident, REPORT_JSON));
    if (!*name)
        SWAP(*name, output.path);
    return NULL;
}

static struct error *write_page(const struct incident *incident, const char *name)
{
    AUTO(output_deinit) struct output output = {0};
    TRY(reopen(&output, name, HTML));
    return write_as(&output, incident, REPORT_HTML);
}

static int is_ours(const struct dirent *entry)
{
    return !fnmatch(OUR_NAMES, entry->d_name, FNM_EXTMATCH);
}

static bool have_same_stem(const char *name, const char *other)
{
    return !strncmp(name, other, strcspn(other, ".") + 1);
}

/* Names sort by time. An incident's two files go together, and the one that is `spared` stays. */
static void delete_oldest(const char *path, uint64_t most_bytes, const char *spared)
{
    AUTO_CLOSE int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandirat(folder, ".", &entries, is_ours, alphasort);
    uint64_t bytes = 0;
    for (int end = count, start; end > 0; end = start) {
        for (start = end;
             start && have_same_stem(entries[start - 1]->d_name, entries[end - 1]->d_name);) {
            struct stat file;
            if (!fstatat(folder, entries[--start]->d_name, &file, AT_SYMLINK_NOFOLLOW))
                bytes += (uint64_t)file.st_size;
        }
        for (int i = start; i < end; i++)
            if (bytes > most_bytes && !have_same_stem(entries[i]->d_name, spared))
                (void)unlinkat(folder, entries[i]->d_name, 0);
    }
    for (int i = 0; i < count; i++)
        free(entries[i]);
}

struct error *incidents_save(void *context, const struct incident *incident, char **name,
                             bool is_news)
{
    struct incidents *incidents = context;
    const char *folder = folder_of(incidents);
    AUTO_FREE char *summary = incident_summary(incident);
    struct error *error = write_json(folder, incident, name);
    if (is_news)
        notice("%s %s%s", summary ? summary : "", error ? "It is not saved." : "Saved as ",
               error ? "" : *name);
    TRY(error);
    error = write_page(incident, *name);
    delete_oldest(folder, incidents->options->keep, strrchr(*name, '/') + 1);
    if (is_news)
        incidents_run_command(incidents, *name);
    return error;
}
