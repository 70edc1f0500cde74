#include "memattach/os/proc/usage.h"
#include "memattach/base/scope.h"
#include "numbers.h"

#include <string.h>

uint64_t proc_library_bytes(pid_t pid)
{
    return status_bytes(pid, "VmLib:");
}

bool proc_read_resident(pid_t pid, uint64_t start, uint64_t end, uint64_t other,
                        struct resident_usage *usage)
{
    AUTO(scope_fclose) FILE *file = proc_open(pid, "smaps");
    AUTO_FREE char *line = NULL;
    uint64_t rest = 0, *part = &rest, bytes = 0, previous_end = 0;
    *usage = (struct resident_usage){0};
    for (size_t capacity = 0; file && getline(&line, &capacity, file) > 0;) {
        struct mapping mapping;
        if (!strncmp(line, "Rss:", strlen("Rss:")))
            bytes += strtoull(line + strlen("Rss:"), NULL, 10) * 1024;
        if (!mapping_parse(line, &mapping))
            continue;
        /* A mapping that grows while the file is read can appear twice; the later one holds. */
        *part += mapping.start < previous_end ? 0 : bytes;
        bytes = 0;
        previous_end = mapping.end;
        if ((mapping.start >= start && mapping.start < end) || mapping.start == other)
            part = &usage->set_apart;
        else if (mapping.inode || !strcmp(mapping.name, "[vdso]"))
            part = &usage->files;
        else
            part = mapping.executable ? &usage->generated_code : &rest;
    }
    *part += bytes;
    usage->all = rest + usage->set_apart + usage->generated_code + usage->files;
    return usage->all;
}
