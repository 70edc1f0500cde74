#include "finders.h"

struct error *ruby_find_sites(struct ruby_sites *sites, const struct image *image,
                              struct site_options options)
{
    TRY(find_slow_paths(sites, image));
    TRY(find_guards(sites, image, options));
    TRY(find_frees(sites, image));
    return options.thread_ends ? find_thread_sites(sites, image, options) : NULL;
}

void ruby_sites_deinit(struct ruby_sites *sites)
{
    vec_deinit(&sites->slow_paths);
    vec_deinit(&sites->slow_calls);
    vec_deinit(&sites->guards);
    vec_deinit(&sites->hooks);
}

const char *ruby_hook_style(const struct ruby_sites *sites)
{
    size_t forced = 0;
    VEC_EACH (guard, &sites->guards)
        forced += guard->forced;
    return !forced ? "fast path" : forced == sites->guards.count ? "forced slow path" : "mixed";
}
