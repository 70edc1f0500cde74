#include "memattach/os/proc/pages.h"
#include "memattach/os/proc/process.h"

#include <fcntl.h>
#include <unistd.h>

/* Documentation/admin-guide/mm/pagemap.rst */
#define PRESENT (UINT64_C(1) << 63)
#define PRESENT_OR_SWAPPED (UINT64_C(3) << 62)

int pages_open(pid_t pid)
{
    return open(proc_path(pid, "pagemap").text, O_RDONLY | O_CLOEXEC);
}

static bool find_pages(int pagemap, uint64_t address, size_t count, uint64_t bits, bool *found)
{
    uint64_t entries[PAGES_AT_A_TIME];
    size_t size = count * sizeof(*entries);
    bool known = pread(pagemap, entries, size, (off_t)(address / PAGE_BYTES * sizeof(*entries))) ==
                 (ssize_t)size;
    for (size_t i = 0; i < count; i++)
        found[i] = !known || entries[i] & bits;
    return known;
}

void pages_find_touched(int pagemap, uint64_t address, size_t count, bool *touched)
{
    find_pages(pagemap, address, count, PRESENT_OR_SWAPPED, touched);
}

bool pages_find_resident(int pagemap, uint64_t address, size_t count, bool *resident)
{
    return find_pages(pagemap, address, count, PRESENT, resident);
}
