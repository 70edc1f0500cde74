/* The RSS and PSS that a process would have without memattach's mappings. */
#include "attachment_state.h"
#include "memattach/base/clock.h"
#include "memattach/base/scope.h"
#include "memattach/os/proc/pages.h"
#include "memattach/os/proc/usage.h"

/* To give PSS, the kernel walks all of the page tables. It may take one part in this many of the
 * time. */
#define PSS_TIME_DIVISOR 200

/* The kernel's page of zeros is neither exclusive nor of a file, and is not in RSS. A page that is
 * not exclusive is taken to be shared with memattach alone. */
static void add_range(int pagemap, uint64_t start, uint64_t end, struct proc_share *ours)
{
    uint64_t entries[PAGES_AT_A_TIME];
    for (size_t count; start < end; start += count * PAGE_BYTES) {
        count = MIN((end - start) / PAGE_BYTES, PAGES_AT_A_TIME);
        if (!count || !pages_read(pagemap, start, count, entries))
            return;
        for (size_t i = 0; i < count; i++) {
            if (!(entries[i] & PAGE_RESIDENT) || !(entries[i] & (PAGE_EXCLUSIVE | PAGE_OF_FILE)))
                continue;
            ours->rss_bytes += PAGE_BYTES;
            ours->pss_bytes += entries[i] & PAGE_EXCLUSIVE ? PAGE_BYTES : PAGE_BYTES / 2;
        }
    }
}

static struct proc_share measure_ours(const struct attachment *attachment)
{
    const struct journal *journal = &attachment->plan.injection.journal;
    struct proc_share ours = {0};
    if (!attachment->live)
        return ours;
    AUTO_CLOSE int pagemap = pages_open(attachment->process.pid);
    add_range(pagemap, journal->header.start, journal_end(journal), &ours);
    add_range(pagemap, journal->header.shared, journal->header.shared + journal->header.shared_size,
              &ours);
    return ours;
}

uint64_t rss_without_ours(const struct attachment *attachment, uint64_t rss_bytes)
{
    uint64_t ours = measure_ours(attachment).rss_bytes;
    return ours < rss_bytes ? rss_bytes - ours : rss_bytes;
}

void read_sharing(struct attachment *attachment, bool forced)
{
    struct proc_share all;
    double start = clock_now();
    if (!attachment->settings.reads_pss || (!forced && start < attachment->pss_due_at) ||
        !proc_read_share(attachment->process.pid, &all))
        return;
    attachment->pss_due_at = start + (clock_now() - start) * PSS_TIME_DIVISOR;
    struct proc_share ours = measure_ours(attachment);
    uint64_t sharing = all.rss_bytes - all.pss_bytes;
    attachment->sharing_bytes = EXCESS(sharing, ours.rss_bytes - ours.pss_bytes);
    attachment->has_pss = true;
}

uint64_t estimate_pss(const struct attachment *attachment, uint64_t rss_bytes)
{
    if (!attachment->has_pss)
        return 0;
    return attachment->sharing_bytes < rss_bytes ? rss_bytes - attachment->sharing_bytes
                                                 : MIN(rss_bytes, PAGE_BYTES);
}
