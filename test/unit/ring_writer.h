/* Writes a ring as protocol/ring.h describes it, in place of the agent. */
#pragma once

#include "memattach/protocol/ring.h"

#include <stdbool.h>
#include <string.h>

struct ring_writer {
    struct ring_header *ring;
    uint64_t positions[RING_LANES], blocks[RING_LANES];
    uint64_t highest_block;
};

static inline uint64_t record_word(enum ring_record record, uint64_t payload)
{
    return record | payload << RING_PAYLOAD_SHIFT;
}

static inline uint64_t *writer_next(const struct ring_writer *writer, unsigned lane)
{
    return ring_block(writer->ring, writer->blocks[lane]) +
           writer->positions[lane] % RING_BLOCK_BYTES / 8;
}

/* False if there is no spare block. */
static inline bool writer_start_block(struct ring_writer *writer, unsigned lane)
{
    uint64_t block = RING_HEADER_BLOCKS, *spare = writer->ring->spare;
    while (block < RING_BLOCKS && !(spare[block / 64] >> block % 64 & 1))
        block++;
    if (block == RING_BLOCKS)
        return false;
    spare[block / 64] &= ~(UINT64_C(1) << block % 64);
    writer->ring->spare_blocks--;
    if (writer->blocks[lane]) {
        *writer_next(writer, lane) = record_word(RING_LINK, block);
        writer->positions[lane] = (writer->positions[lane] | (RING_BLOCK_BYTES - 1)) + 1;
    } else {
        writer->ring->lanes[lane].first_block = block;
    }
    writer->blocks[lane] = block;
    writer->highest_block = block > writer->highest_block ? block : writer->highest_block;
    return true;
}

/* Publishes one record, or counts a drop. */
static inline bool writer_put(struct ring_writer *writer, unsigned lane, const void *words,
                              size_t count)
{
    bool fits = writer->blocks[lane] &&
                writer->positions[lane] % RING_BLOCK_BYTES / 8 + count < RING_BLOCK_WORDS;
    if (!fits && !writer_start_block(writer, lane)) {
        writer->ring->lanes[lane].dropped++;
        return false;
    }
    memcpy(writer_next(writer, lane), words, count * 8);
    writer->ring->lanes[lane].position = writer->positions[lane] += count * 8;
    return true;
}

static inline bool writer_word(struct ring_writer *writer, unsigned lane, uint64_t word)
{
    return writer_put(writer, lane, &word, 1);
}

static inline bool writer_allocation(struct ring_writer *writer, unsigned lane, uint64_t address,
                                     uint64_t id)
{
    return writer_word(writer, lane, address | id << RING_ADDRESS_BITS);
}

static inline bool writer_move(struct ring_writer *writer, unsigned lane, uint64_t from,
                               uint64_t to, uint64_t slot_size)
{
    uint64_t words[] = {record_word(RING_MOVE, from), to | slot_size << RING_ADDRESS_BITS};
    return writer_put(writer, lane, words, 2);
}

/* `texts` are the three of them in a row, with the lengths in `definition`; 1 kB at most. */
static inline bool writer_define(struct ring_writer *writer, unsigned lane,
                                 struct ring_definition definition, const void *texts)
{
    size_t size = (size_t)definition.lengths[0] + definition.lengths[1] + definition.lengths[2];
    size_t count = (sizeof(definition) + size + 7) / 8;
    uint64_t words[136] = {record_word(RING_DEFINE, count)};
    memcpy(words + 1, &definition, sizeof(definition));
    memcpy((char *)(words + 1) + sizeof(definition), texts, size);
    return writer_put(writer, lane, words, 1 + count);
}
