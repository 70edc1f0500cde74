/* Does what rb_iseq_path, rb_iseq_label and rb_iseq_line_no do, from outside a running process. */
#include "memattach/ruby/outside.h"
#include "values.h"

#define BODY_READ 26 /* words; they cover body_lines and body_line_count */

/* Words of insns_info. */
enum {
    LINES_COUNT = 2,
    LINES_RANKS = 3,
};

/* struct succ_index_table in iseq.c gives, for each position, how many entries start at or before
 * it. */
#define IMMEDIATE_POSITIONS 54
#define IMMEDIATES_A_WORD 9
#define BLOCK_POSITIONS 512

struct rank_block {
    uint32_t rank;
    uint64_t word_ranks; /* 9 bits for each word but the first */
    uint64_t bits[BLOCK_POSITIONS / 64];
};

static uint64_t rank_at(const struct memory *memory, uint64_t table, uint64_t position)
{
    uint64_t word;
    if (position < IMMEDIATE_POSITIONS)
        return memory_word(memory, table + position / IMMEDIATES_A_WORD * 8, &word)
                   ? word >> position % IMMEDIATES_A_WORD * 7 & 0x7f
                   : 0;
    position -= IMMEDIATE_POSITIONS;
    struct rank_block block;
    uint64_t blocks = table + IMMEDIATE_POSITIONS / IMMEDIATES_A_WORD * 8;
    if (!memory_read(memory, blocks + position / BLOCK_POSITIONS * sizeof(block), &block,
                     sizeof(block)))
        return 0;
    word = position % BLOCK_POSITIONS / 64;
    return block.rank + (word ? block.word_ranks >> (word - 1) * 9 & 0x1ff : 0) +
           (uint64_t)__builtin_popcountl(block.bits[word] << (63 - position % 64));
}

/* The older form is a list of positions, lines and events, sorted by position. */
static uint32_t line_in_list(const struct memory *memory, uint64_t list, uint32_t count,
                             uint64_t position)
{
    uint32_t entry[3], line = 0;
    for (uint64_t low = 0, high = count; low < high;) {
        uint64_t middle = (low + high) / 2;
        if (!memory_read(memory, list + middle * sizeof(entry), entry, sizeof(entry)))
            return 0;
        if (entry[0] <= position) {
            line = entry[1];
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return line;
}

static uint32_t line_at(const struct ruby *ruby, const uint64_t *body, uint64_t position)
{
    const struct memory *memory = ruby->image.memory;
    const struct ruby_layout *layout = &ruby->layout;
    const uint64_t *lines = body + layout->body_lines / 8;
    if (layout->body_line_count)
        return line_in_list(memory, lines[0], (uint32_t)body[layout->body_line_count / 8],
                            position);
    uint64_t count = (uint32_t)lines[LINES_COUNT], entry_size = layout->line_entry_bytes;
    uint64_t rank = count > 1 ? rank_at(memory, lines[LINES_RANKS], position) : count;
    uint32_t line;
    return rank && rank <= count &&
                   memory_read(memory, lines[0] + (rank - 1) * entry_size, &line, sizeof(line))
               ? line
               : 0;
}

/* The path is a String, or the first element of an Array. */
static uint64_t path_in(const struct ruby *ruby, uint64_t object)
{
    struct ruby_contents array;
    uint64_t path;
    if (!ruby_find_array(ruby, object, &array))
        return object;
    return memory_word(ruby->image.memory, array.address, &path) ? path : 0;
}

bool ruby_read_place(const struct ruby *ruby, uint64_t iseq, uint64_t pc, bool innermost,
                     struct ruby_place *place)
{
    const struct memory *memory = ruby->image.memory;
    uint64_t slot[ISEQ_BODY / 8 + 1], body[BODY_READ];
    if (!memory_read(memory, iseq, slot, sizeof(slot)) || (slot[0] & IMEMO_MASK) != IMEMO_ISEQ ||
        !memory_read(memory, slot[ISEQ_BODY / 8], body, sizeof(body)))
        return false;
    uint64_t words = body[0] >> BODY_WORDS * 8, position = (pc - body[BODY_CODE / 8]) / 8;
    if (position > words)
        return false;
    bool at_instruction = ruby->layout.pc_lags && innermost && position < words;
    place->line = line_at(ruby, body, position - (position && !at_instruction));
    if (!place->line)
        place->line = (uint32_t)(body[BODY_FIRST_LINE / 8] >> ruby->layout.first_line_is_fixnum);
    return ruby_read_string(ruby, path_in(ruby, body[BODY_PATH / 8]), place->file,
                            &place->file_length) &&
           ruby_read_string(ruby, body[BODY_LABEL / 8], place->label, &place->label_length);
}
