#include "owner.h"

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel finds each futex at one offset from its list node. The nodes are on a private page
 * before each region, where the process cannot reach them. We use no robust mutex of libc's. */
static struct robust_list_head owned = {.list = {&owned.list}};

struct error *owner_map(int fd, size_t size, struct shared_header **shared)
{
    owned.futex_offset = (long)(PAGE_BYTES + offsetof(struct shared_header, owner));
    char *pages = mmap(NULL, PAGE_BYTES + size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED)
        return error_system("cannot map the ring");
    void *region =
        mmap(pages + PAGE_BYTES, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0);
    if (region == MAP_FAILED || syscall(SYS_set_robust_list, &owned, sizeof(owned))) {
        struct error *error = error_system("cannot map the ring");
        munmap(pages, PAGE_BYTES + size);
        return error;
    }
    struct robust_list *node = (struct robust_list *)pages;
    node->next = owned.list.next;
    __atomic_store_n(&owned.list.next, node, __ATOMIC_SEQ_CST);
    *shared = region;
    (*shared)->owner = (uint32_t)getpid();
    return NULL;
}

void owner_unmap(struct shared_header *shared, size_t size)
{
    struct robust_list *node = (struct robust_list *)((char *)shared - PAGE_BYTES);
    shared->owner = 0;
    struct robust_list *before = &owned.list;
    while (before->next != node)
        before = before->next;
    __atomic_store_n(&before->next, node->next, __ATOMIC_SEQ_CST);
    munmap(node, PAGE_BYTES + size);
}
