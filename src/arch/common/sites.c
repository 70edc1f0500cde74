/* Runs the finders, and describes what they found in terms that need no instructions. */
#include "finders.h"
#include "memattach/base/scope.h"

const struct hook *hook_replacing(const struct hook_sites *sites, uint64_t address)
{
    VEC_EACH (hook, &sites->hooks)
        if (hook_address(hook) == address)
            return hook;
    return NULL;
}

static struct error *begin(struct ruby_sites *sites)
{
    sites->hooks = calloc(1, sizeof(*sites->hooks));
    return sites->hooks ? NULL : error_no_memory();
}

static int compare_patches(const void *left, const void *right)
{
    return COMPARE(((const struct patch_site *)left)->address,
                   ((const struct patch_site *)right)->address);
}

static struct error *add_patch_site(struct ruby_sites *sites, uint64_t address,
                                    enum entry_kind patch, enum hook_kind hook)
{
    return VEC_PUSH(&sites->patches, (struct patch_site){address, patch, hook});
}

static struct error *describe(struct ruby_sites *sites)
{
    const struct hook_sites *found = sites->hooks;
    size_t forced = 0;
    VEC_EACH (guard, &found->guards) {
        TRY(addresses_add(&sites->guards, guard->branch.address));
        if (guard->forced)
            TRY(add_patch_site(sites, guard->branch.address, ENTRY_BRANCH, HOOK_SLOW_PATH));
        forced += guard->forced;
    }
    VEC_EACH (call, &found->slow_calls)
        if (redirects_call(found, call))
            TRY(add_patch_site(sites, call->address, ENTRY_DISPLACEMENT, HOOK_SLOW_PATH));
    VEC_EACH (hook, &found->hooks)
        TRY(add_patch_site(sites, hook_address(hook), ENTRY_JUMP, hook->kind));
    VEC_SORT(&sites->patches, compare_patches);
    sites->page_free_slots = found->page_free_slots;
    sites->page_freelist = found->page_free_slots ? found->page_freelist : 0;
    sites->style = found->page_free_slots          ? "refills"
                   : !forced                       ? "fast path"
                   : forced == found->guards.count ? "forced slow path"
                                                   : "mixed";
    sites->sees_threads_end = found->sees_threads_end;
    return NULL;
}

static void drop_frees(struct hook_sites *sites)
{
    size_t kept = 0;
    VEC_EACH (hook, &sites->hooks)
        if (hook->kind != HOOK_FREE)
            sites->hooks.items[kept++] = *hook;
    sites->hooks.count = kept;
}

static struct error *find_sites(struct hook_sites *sites, const struct image *image,
                                struct site_options options)
{
    TRY(find_slow_paths(sites, image));
    TRY(find_guards(sites, image, options));
    TRY(find_frees(sites, image));
    if (options.skip_frees)
        drop_frees(sites);
    if (options.refills)
        TRY(find_refills(sites, image));
    return options.thread_ends ? find_thread_sites(sites, image, options) : NULL;
}

struct error *ruby_find_sites(struct ruby_sites *sites, const struct image *image,
                              struct site_options options)
{
    TRY(begin(sites));
    struct error *error = find_sites(sites->hooks, image, options);
    if (!error && options.transient_heap)
        error = find_transient_heap(sites, image);
    /* Even after an error, a snapshot can use the guards that were found. */
    error_keep_first(&error, describe(sites));
    return error;
}

struct error *classic_find_sites(struct ruby_sites *sites, const struct image *image,
                                 const struct classic_variables *at)
{
    TRY(begin(sites));
    TRY(find_classic_sites(sites->hooks, image, at));
    return describe(sites);
}

struct error *ruby_find_pauses(struct ruby_sites *sites, const struct image *image,
                               uint64_t flags_offset, const struct ruby_sites *taken)
{
    TRY(begin(sites));
    TRY(find_pauses(sites->hooks, image, flags_offset, taken->hooks));
    return describe(sites);
}

void ruby_sites_deinit(struct ruby_sites *sites)
{
    struct hook_sites *found = sites->hooks;
    if (found) {
        vec_deinit(&found->slow_paths);
        vec_deinit(&found->slow_calls);
        vec_deinit(&found->guards);
        vec_deinit(&found->hooks);
    }
    free(found);
    vec_deinit(&sites->patches);
    vec_deinit(&sites->guards);
    *sites = (struct ruby_sites){0};
}
