#include "memattach/os/proc/pages.h"
#include "memattach/os/proc/process.h"

#include <fcntl.h>
#include <unistd.h>

int pages_open(pid_t pid)
{
    return open(proc_path(pid, "pagemap").text, O_RDONLY | O_CLOEXEC);
}

bool pages_read(int pagemap, uint64_t address, size_t count, uint64_t *entries)
{
    size_t size = count * sizeof(*entries);
    return pread(pagemap, entries, size, (off_t)(address / PAGE_BYTES * sizeof(*entries))) ==
           (ssize_t)size;
}

bool pages_find(int pagemap, uint64_t address, size_t count, uint64_t state, bool *found)
{
    uint64_t entries[PAGES_AT_A_TIME];
    bool known = pages_read(pagemap, address, count, entries);
    for (size_t i = 0; i < count; i++)
        found[i] = !known || entries[i] & state;
    return known;
}
