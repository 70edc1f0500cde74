/* Which pages of a process's writable anonymous memory were resident at one moment, and a way to
 * read them that leaves the process as it is. Each page can be claimed once, so parts of RSS that
 * are counted by claims never overlap. */
#pragma once

#include "memattach/base/memory.h"
#include "memattach/os/proc/maps.h"
#include "memattach/os/proc/pages.h"

struct page_block {
    uint64_t address;
    uint8_t states[PAGES_AT_A_TIME];
};

/* Starts zeroed. */
struct resident_pages {
    /* Reads through /proc/PID/mem, which is slower than a process's own `memory`. That one pins
     * pages, and the kernel first copies each one that a worker still shares with its master. */
    struct memory memory;
    pid_t pid;
    int mem;
    const struct maps *maps;
    double deadline;                      /* by clock_now(), for all who use this */
    struct VEC(struct page_block) blocks; /* in order of address; only those with a resident page */
    size_t latest;                        /* the block that was last looked up */
};

/* `maps` is from maps_read_with_usage(), and must outlive `pages`. */
MUST_CHECK struct error *resident_init(struct resident_pages *pages, pid_t pid,
                                       const struct maps *maps, double deadline);
void resident_deinit(struct resident_pages *pages);

bool mapping_is_anonymous_data(const struct mapping *mapping);
bool resident_is_late(const struct resident_pages *pages);
/* Whether reading there brings nothing in. */
bool resident_has(struct resident_pages *pages, uint64_t address);
/* The first unclaimed page from `start` on, or `end`. Both are multiples of the page size. */
uint64_t resident_next(struct resident_pages *pages, uint64_t start, uint64_t end);
/* The bytes of that range which are in unclaimed pages. */
uint64_t resident_bytes(struct resident_pages *pages, uint64_t start, uint64_t end);
/* Claims every page that the range touches, and returns the bytes that were unclaimed. */
uint64_t resident_claim(struct resident_pages *pages, uint64_t start, uint64_t end);
