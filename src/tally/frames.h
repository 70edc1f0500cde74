/* Turns the agent's frames into a profile's, named as Ruby's backtraces name them. */
#pragma once

#include "state.h"

struct frame_maker {
    const struct tally *tally;
    struct profile *profile;
    struct intern_table located; /* frames with their file and line, by index in the profile */
    struct VEC(uint32_t) list;
    struct frame_memo *memos; /* by the id of a frame, for make_application_frame() */
};

void frame_maker_deinit(struct frame_maker *maker);
/* From an id in the tally's frame lists to one in the profile's. */
MUST_CHECK struct error *make_frames(struct frame_maker *maker, uint32_t list, uint32_t *made);
/* The same for a list of one frame: the application's line, or else the innermost. */
MUST_CHECK struct error *make_application_frame(struct frame_maker *maker, uint32_t list,
                                                uint32_t *made);
