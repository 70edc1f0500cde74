/* What a reader must know to trust the bytes from malloc. */
#include "blocks.h"

static struct error *warn_of_blocks(const struct probe *probe, struct block_facts facts,
                                    struct profile *profile)
{
    const struct blocks *blocks = blocks_of(probe);
    struct import_facts imports = imports_facts(probe->plan->imports);
    if (facts.dropped)
        TRY(profile_warn(profile, "native_dropped",
                         "%lu calls of malloc and free were dropped because memattach fell behind, "
                         "so malloc's counts are too low and its live bytes uncertain. Give "
                         "memattach more CPU.",
                         facts.dropped));
    else if (facts.implied_frees)
        TRY(profile_warn(
            profile, "native_missed_frees",
            "The frees of %lu blocks were missed, so malloc's live bytes may be too high.",
            facts.implied_frees));
    if (imports.missed_entries)
        TRY(profile_warn(profile, "native_partial",
                         "%zu of the allocator's functions could be hooked only where libraries "
                         "call them by name. Calls through pointers, and the first of a library "
                         "that is loaded later, are not seen, so live bytes may be wrong.",
                         imports.missed_entries));
    if (blocks->allocator.hides_new)
        TRY(profile_warn(profile, "native_without_new",
                         "The allocator has a C++ `new` of its own, which is not followed."));
    if (!blocks->knows_threads)
        TRY(profile_warn(profile, "native_without_lines",
                         "This Ruby's threads are not laid out as memattach expects, so blocks "
                         "from malloc have no Ruby lines."));
    else if (!probe->plan->sites.sees_threads_end)
        TRY(profile_warn(profile, "native_without_lines",
                         "memattach cannot see this Ruby's threads end, so only the main thread's "
                         "blocks from malloc have Ruby lines."));
    return NULL;
}

static struct error *warn_of_samples(const struct probe *probe, struct block_facts facts,
                                     struct profile *profile)
{
    if (facts.dropped)
        TRY(profile_warn(
            profile, "bytes_dropped",
            "%lu samples of malloc and free were dropped because memattach fell behind, "
            "so bytes are uncertain. Give memattach more CPU.",
            facts.dropped));
    if (imports_facts(probe->plan->imports).missed_entries)
        TRY(profile_warn(profile, "bytes_partial",
                         "malloc or free could be hooked only where libraries call it by name, so "
                         "the live bytes of objects that wrap C data may be too high."));
    if (!blocks_of(probe)->knows_threads || !probe->plan->sites.sees_threads_end)
        TRY(profile_warn(profile, "bytes_without_lines",
                         "memattach cannot follow this Ruby's threads, so some bytes outside heap "
                         "slots have no line."));
    return NULL;
}

struct error *blocks_warn(const struct probe *probe, struct profile *profile)
{
    const struct blocks *blocks = blocks_of(probe);
    const struct ruby_sites *sites = &probe->plan->sites;
    if (blocks->unhooked)
        return profile_warn(profile, "bytes_uncounted",
                            "Bytes leave out most of what objects take from malloc, because %s.",
                            blocks->unhooked->message);
    if (blocks->transient_heap && !sites->hooks_transient_heap)
        TRY(profile_warn(profile, "bytes_without_transient",
                         "This Ruby's transient heap cannot be hooked, so small Arrays and Hashes "
                         "count outside their slots only once they survive a GC."));
    return (blocks->is_exact ? warn_of_blocks
                             : warn_of_samples)(probe, block_tally_facts(blocks->tally), profile);
}
