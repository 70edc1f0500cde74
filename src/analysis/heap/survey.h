/* The passes that follow the count of a census, while the graph is still there. */
#pragma once

#include "memattach/analysis/census.h"

struct survey {
    struct census *census;
    struct paths *paths;
    const struct heap *heap;
    const uint32_t *path_of; /* by node */
    const bool *is_end;      /* by node */
    /* By path: its own bytes, and those of all paths that go on from it. */
    const uint64_t *bytes_below;
    const uint64_t *bytes_held; /* by node: its own, and those of all whose path leads through it */
};

MUST_CHECK struct error *survey_landmarks(const struct survey *survey);
MUST_CHECK struct error *survey_shares(const struct survey *survey);
MUST_CHECK struct error *survey_facts(const struct survey *survey);
