/* The entries of wrappers around library calls. Each is entered with the callee in r11. */
#include "../code/borrowed_frame.h"
#include "detours.h"

#define ENTRY_ALIGNMENT 16

struct error *stubs_write_call_frame(struct stub_area area, const struct image *ruby,
                                     struct call_frame *frame)
{
    struct borrowed_frame borrowed;
    TRY(borrowed_frame_find(&borrowed, ruby, frame->locals));
    frame->return_address = borrowed.return_address;
    frame->epilogue = borrowed.epilogue;
    frame->bytes = borrowed.bytes;

    struct x86_code code = area_code(area);
    uint64_t pass = x86_here(&code);
    x86_emit_jump_to_register(&code, R11);
    frame->entry = x86_here(&code);
    x86_emit_test_word_at(&code, journal_data(area.journal));
    x86_emit_branch(&code, IF_ZERO, pass);
    for (size_t i = 0; i < borrowed.prologue_length; i++)
        x86_emit_bytes(&code, borrowed.prologue[i].bytes, borrowed.prologue[i].size);
    x86_emit_load_address(&code, borrowed.link, frame->returned);
    x86_emit_jump(&code, frame->body);
    TRY(area_keep(area, &code));
    return journal_add_wrapper(area.journal, frame->return_address, frame->epilogue,
                               frame->cookie_offset);
}

struct error *stubs_write_numbered_entry(struct stub_area area, uint64_t target, uint32_t number,
                                         uint32_t extra, uint64_t *entry)
{
    struct x86_code code = area_code(area);
    x86_emit_alignment(&code, ENTRY_ALIGNMENT);
    *entry = x86_here(&code);
    x86_emit_constant(&code, R10, number);
    if (extra)
        x86_emit_constant(&code, R9, extra);
    x86_emit_jump(&code, target);
    return area_keep(area, &code);
}
