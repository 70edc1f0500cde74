/* What all agents have in common. */
#pragma once

/* For an agent's image and the stubs after it. The data region, with the state, comes next. */
#define AGENT_CODE_BYTES 0x40000

#ifndef __ASSEMBLER__

#include <stdint.h>

struct agent_image {
    uint64_t size;
    uint8_t bytes[];
};

/* One probe's share of an image. The linker fills in the offsets, which count from the image's
 * start. An image ends with a table of these, and then a word with the table's size in bytes. */
struct agent_part {
    char name[16];
    uint64_t head; /* the configuration that memattach fills in, and any table of entry points */
    uint64_t state, state_bytes;
};

/* Defines a variable in the data region, which starts zeroed. */
#define AGENT_STATE(variable) __typeof__(variable)(variable) __attribute__((section(".bss.state")))

/* Defines a part's state, and lists the part in the table. */
#define AGENT_PART(name, head, state)                                                              \
    AGENT_STATE(state);                                                                            \
    static const struct agent_part part __attribute__((used, section(".parts"), aligned(8))) = {   \
        name, (uintptr_t) & (head), (uintptr_t) & (state), sizeof(state)}

#endif
