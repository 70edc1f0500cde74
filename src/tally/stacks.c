/* A site's counts are exact and its stacks are a sample, so the samples only decide how the site's
 * counts are divided among its stacks. */
#include "frames.h"
#include "memattach/base/scope.h"
#include "memattach/model/counts.h"

#define FIELDS (sizeof(struct profile_counts) / sizeof(uint64_t))
#define FIELD(name) (offsetof(struct profile_counts, name) / sizeof(uint64_t))

/* One stack of one site, while its counts are still weights. */
struct share {
    struct profile_stack stack;
    uint64_t weight_ever;
};

struct shares VEC(struct share);

static uint64_t *field_of(struct profile_counts *counts, size_t field)
{
    return (uint64_t *)counts + field;
}

static uint64_t weight_for(struct share *share, size_t field)
{
    return field < FIELDS ? *field_of(&share->stack.counts, field) : share->weight_ever;
}

/* Divides `total` by the stacks' weights in `field`. If those are all 0, the `related` field
 * decides, then their allocations, and last their weight in all intervals. */
static void divide(struct share *shares, size_t count, uint64_t total, size_t field, size_t related,
                   struct profile_counts *results)
{
    const size_t choices[] = {field, related, FIELD(allocated), FIELDS};
    uint64_t sum = 0;
    size_t basis = 0;
    for (size_t choice = 0; choice < COUNT_OF(choices) && !sum; choice++) {
        basis = choices[choice];
        for (size_t i = 0; i < count; i++)
            sum += weight_for(&shares[i], basis);
    }
    /* Rounding the running sum makes the parts add up exactly. */
    uint64_t running = 0, given = 0;
    for (size_t i = 0; i < count && sum; i++) {
        running += weight_for(&shares[i], basis);
        uint64_t due = (uint64_t)(((__uint128_t)total * running + sum / 2) / sum);
        *field_of(&results[i], field) = due - given;
        given = due;
    }
}

/* Bytes follow the objects that a stack has been given, so that none has bytes without objects. */
static void divide_bytes(struct share *shares, size_t count, struct profile_counts *site,
                         size_t field, size_t objects, struct profile_counts *results)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t *bytes = field_of(&shares[i].stack.counts, field);
        uint64_t sampled = *field_of(&shares[i].stack.counts, objects);
        uint64_t given = *field_of(&results[i], objects), all = *field_of(site, objects);
        if (sampled)
            *bytes = (uint64_t)((__uint128_t)*bytes * given / sampled);
        else
            *bytes = all ? (uint64_t)((__uint128_t)*field_of(site, field) * given / all) : 0;
    }
    divide(shares, count, *field_of(site, field), field, objects, results);
}

/* The transient heap's samples have no stacks, so bytes may have only the objects' to go by. */
static void divide_owned(struct share *shares, size_t count, struct profile_counts *site,
                         size_t field, size_t objects, struct profile_counts *results)
{
    bool has_weights = false, has_objects = false;
    for (size_t i = 0; i < count; i++) {
        has_weights |= weight_for(&shares[i], field) != 0;
        has_objects |= *field_of(&results[i], objects) != 0;
    }
    for (size_t i = 0; !has_weights && has_objects && i < count; i++)
        *field_of(&shares[i].stack.counts, field) = *field_of(&results[i], objects);
    divide(shares, count, *field_of(site, field), field, FIELD(allocated_owned_bytes), results);
}

static void divide_site(struct share *shares, size_t count, struct profile_counts *site,
                        struct profile_counts *results)
{
    for (size_t age = 0; age < PROFILE_AGES; age++) {
        divide(shares, count, site->freed_by_age[age], FIELD(freed_by_age) + age, FIELD(freed),
               results);
        divide(shares, count, site->live_by_age[age], FIELD(live_by_age) + age, FIELD(live),
               results);
        for (size_t i = 0; i < count; i++) {
            results[i].freed += results[i].freed_by_age[age];
            results[i].live += results[i].live_by_age[age];
            results[i].allocated = results[i].freed + results[i].live;
        }
    }
    divide(shares, count, site->peak_live, FIELD(peak_live), FIELD(live), results);
    divide(shares, count, site->earlier_live, FIELD(earlier_live), FIELDS, results);
    divide_bytes(shares, count, site, FIELD(allocated_bytes), FIELD(allocated), results);
    divide_bytes(shares, count, site, FIELD(live_bytes), FIELD(live), results);
    divide_bytes(shares, count, site, FIELD(live_buffer_bytes), FIELD(live), results);
    divide_bytes(shares, count, site, FIELD(peak_bytes), FIELD(peak_live), results);
    divide_owned(shares, count, site, FIELD(earlier_bytes), FIELD(earlier_live), results);
    divide_owned(shares, count, site, FIELD(allocated_owned_bytes), FIELD(allocated), results);
    divide_owned(shares, count, site, FIELD(live_owned_bytes), FIELD(live), results);
    divide_owned(shares, count, site, FIELD(peak_owned_bytes), FIELD(peak_live), results);
    divide_owned(shares, count, site, FIELD(byte_samples), FIELD(allocated), results);
}

static struct error *collect(struct frame_maker *maker, const uint32_t *sites,
                             const struct profile_counts *weights, enum tally_detail detail,
                             struct shares *shares)
{
    const struct tables *tables = &maker->tally->tables;
    AUTO(intern_deinit) struct intern_table known = {0};
    for (uint32_t i = 0; i < tables->stacks.count; i++) {
        struct stack_key key = *stack_key_of(tables, i);
        key.row = sites[key.row];
        uint32_t index = 0;
        /* A sample with no frames serves only the peak of its request or job. */
        if (key.row == NO_SITE || !intern_key_size(&tables->frame_lists, key.frames))
            continue;
        TRY((detail == TALLY_WHOLE ? make_frames : make_application_frame)(maker, key.frames,
                                                                           &key.frames));
        TRY(intern(&known, &key, sizeof(key), &index));
        if (index >= shares->count)
            TRY(VEC_PUSH(
                shares,
                (struct share){.stack = {.site = key.row, .frames = key.frames, .cut = key.cut}}));
        struct share *share = &shares->items[index];
        share->stack.samples += tables->stacks.items[i].samples;
        share->weight_ever += tables->stacks.items[i].weight_ever;
        profile_counts_add(&share->stack.counts, &weights[i]);
    }
    return NULL;
}

static int compare_shares(const void *left, const void *right)
{
    const struct profile_stack *a = left, *b = right;
    return a->site != b->site ? COMPARE(a->site, b->site) : COMPARE(a->frames, b->frames);
}

struct error *fill_stacks(const struct tally *tally, const uint32_t *sites,
                          const struct profile_counts *weights, enum tally_detail detail,
                          struct profile *profile)
{
    AUTO(frame_maker_deinit) struct frame_maker maker = {.tally = tally, .profile = profile};
    AUTO(vec_deinit) struct shares shares = {0};
    TRY(collect(&maker, sites, weights, detail, &shares));
    VEC_SORT(&shares, compare_shares);
    AUTO_FREE struct profile_counts *results = calloc(shares.count + 1, sizeof(*results));
    if (!results)
        return error_no_memory();

    for (size_t first = 0, end = 0; first < shares.count; first = end) {
        uint32_t site = shares.items[first].stack.site;
        while (end < shares.count && shares.items[end].stack.site == site)
            end++;
        divide_site(shares.items + first, end - first, &profile->sites.items[site].counts,
                    results + first);
    }
    for (size_t i = 0; i < shares.count; i++) {
        shares.items[i].stack.counts = results[i];
        if (!counts_are_empty(&results[i]))
            TRY(VEC_PUSH(&profile->stacks, shares.items[i].stack));
    }
    return NULL;
}
