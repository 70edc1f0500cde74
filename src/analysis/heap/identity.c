#include "identity.h"
#include "memattach/base/scope.h"
#include "survey.h"

#define LEAST_LANDMARK_BYTES 1024

/* Ruby reuses addresses, but hardly for an object of the same class with the same first reference.
 */
static struct object_identity identity_of(const struct heap *heap, uint32_t node,
                                          const char *class_name)
{
    struct object_identity identity = {heap->nodes.items[node].address, 0, class_name};
    uint32_t first = heap->nodes.items[node].first_edge;
    if (first < heap_edges_end(heap, node))
        identity.first_reference = heap->nodes.items[heap->edges.items[first].to].address;
    return identity;
}

struct error *survey_landmarks(const struct survey *survey)
{
    for (uint32_t node = 0; node < survey->heap->root; node++) {
        uint32_t path = survey->path_of[node];
        if (!survey->is_end[node] || census_is_member(survey->census, survey->paths, path))
            continue;
        const struct step *step = &survey->paths->steps.items[path];
        if (step->kind == STEP_OBJECT && survey->bytes_held[node] >= LEAST_LANDMARK_BYTES)
            TRY(VEC_PUSH(
                &survey->census->landmarks,
                (struct census_landmark){identity_of(survey->heap, node, step->name), path}));
    }
    return NULL;
}

/* The path that names an object in all readings, and a reading in which the object is there. */
struct home {
    uint32_t path, reading;
};

struct homes {
    struct intern_table identities;
    struct VEC(struct home) by_id;
};

static void homes_deinit(struct homes *homes)
{
    intern_deinit(&homes->identities);
    vec_deinit(&homes->by_id);
}

static uint32_t ends_at(const struct growth_input *input, size_t reading, uint32_t path)
{
    const struct census *census = input->censuses[reading];
    return path < census->totals.count ? census->totals.items[path].ends : 0;
}

/* The latest path is the one that is still true. But an object that shared a path with others, as
 * the same variable of several threads does, cannot be told from them there, and so stays there. */
static struct error *find_homes(struct homes *homes, const struct growth_input *input)
{
    size_t last = input->clock.count - 1;
    for (uint32_t reading = 0; reading <= last; reading++)
        VEC_EACH (landmark, &input->censuses[reading]->landmarks) {
            struct home found = {landmark->path, reading};
            uint32_t id = 0;
            TRY(intern(&homes->identities, &landmark->identity, sizeof(landmark->identity), &id));
            if (id == homes->by_id.count)
                TRY(VEC_PUSH(&homes->by_id, found));
            struct home *home = &homes->by_id.items[id];
            if (ends_at(input, reading, found.path) > 1 || !ends_at(input, last, home->path) ||
                ends_at(input, home->reading, home->path) == 1)
                *home = found;
        }
    return NULL;
}

/* A path that leads to another object by then, such as @current, is a holder of its own. */
static uint32_t moved_to(const struct homes *homes, const struct growth_input *input,
                         size_t reading, const struct census_landmark *landmark)
{
    uint32_t id = 0;
    if (ends_at(input, reading, landmark->path) != 1 ||
        !intern_find(&homes->identities, &landmark->identity, sizeof(landmark->identity), &id) ||
        id >= homes->by_id.count)
        return HEAP_NONE;
    const struct home *home = &homes->by_id.items[id];
    return ends_at(input, home->reading, landmark->path) ? HEAP_NONE : home->path;
}

/* What lies beyond an object goes where that object goes. */
static void extend_aliases(struct alias *aliases, const struct paths *paths, size_t count)
{
    for (uint32_t path = 1; path < count; path++) {
        struct step step = paths->steps.items[path];
        struct alias above = aliases[step.parent];
        if (aliases[path].path != path || above.path == step.parent)
            continue;
        step.parent = above.path;
        uint32_t same = above.is_part ? HEAP_NONE : paths_find(paths, step);
        aliases[path] = (struct alias){same == HEAP_NONE ? above.path : same, same == HEAP_NONE};
    }
}

static struct error *find_aliases(struct alias **aliases, const struct homes *homes,
                                  const struct growth_input *input, size_t reading)
{
    const struct census *census = input->censuses[reading];
    VEC_EACH (landmark, &census->landmarks) {
        uint32_t home = moved_to(homes, input, reading, landmark);
        if (home == HEAP_NONE)
            continue;
        if (!*aliases) {
            TRY(ALLOCATE(*aliases, census->totals.count));
            for (uint32_t path = 0; path < census->totals.count; path++)
                (*aliases)[path].path = path;
        }
        (*aliases)[landmark->path].path = home;
    }
    if (*aliases)
        extend_aliases(*aliases, input->paths, census->totals.count);
    return NULL;
}

struct error *aliases_init(struct aliases *aliases, const struct growth_input *input)
{
    AUTO(homes_deinit) struct homes homes = {0};
    TRY(find_homes(&homes, input));
    for (size_t reading = 0; reading < input->clock.count; reading++)
        TRY(find_aliases(&aliases->of[reading], &homes, input, reading));
    return NULL;
}

void aliases_deinit(struct aliases *aliases)
{
    for (size_t i = 0; i < COUNT_OF(aliases->of); i++)
        free(aliases->of[i]);
}
