#include "memattach/os/proc/usage.h"
#include "numbers.h"

uint64_t proc_library_bytes(pid_t pid)
{
    return status_bytes(pid, "VmLib:");
}
