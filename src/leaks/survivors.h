/* The profile's survivors as a census, in which each file and line is a path of one step. */
#pragma once

#include "memattach/analysis/census.h"
#include "memattach/session/attachment.h"

/* `census` starts zeroed. */
MUST_CHECK struct error *survivors_take(struct census *census, struct paths *paths,
                                        struct attachment *attachment);
