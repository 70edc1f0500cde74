/* Even in freestanding code, a compiler may call these to clear or copy a large structure. */
#include "writer.h"

void *memset(void *start, int byte, size_t size);
void *memcpy(void *to, const void *from, size_t size);

void *memset(void *start, int byte, size_t size)
{
    fill_bytes(start, byte, size);
    return start;
}

void *memcpy(void *to, const void *from, size_t size)
{
    copy_bytes(to, from, size);
    return to;
}
