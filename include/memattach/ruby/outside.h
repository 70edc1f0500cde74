/* Reads from outside the process what the malloc probe needs to know about the VM. */
#pragma once

#include "memattach/protocol/ring.h"
#include "memattach/ruby/vm.h"

/* Call it after ruby_vm_check_frames(), in the same stop. False if some part was not found. */
bool ruby_find_threads(const struct ruby_vm *vm, uint64_t thread_pointer,
                       struct ruby_threads *threads);

void ruby_find_instructions(const struct ruby *ruby, struct ruby_instructions *instructions);

struct ruby_place {
    uint32_t line;
    uint16_t file_length, label_length;
    char file[RING_TEXT_LIMIT], label[RING_TEXT_LIMIT];
};

/* The file, line and label of a frame. False if its code has been freed or moved since. */
bool ruby_read_place(const struct ruby *ruby, uint64_t iseq, uint64_t pc, bool innermost,
                     struct ruby_place *place);

/* Where Ruby 2.6 to 3.2 keep the buffers of young objects; zeros if this Ruby does not. */
struct transient_heap {
    uint64_t state; /* its struct of that name */
    struct range arena;
};

struct transient_heap ruby_find_transient_heap(const struct ruby *ruby);
/* The addresses of Ruby's heap pages. False if their list cannot be found. */
bool ruby_list_heap_pages(const struct ruby_vm *vm, struct addresses *pages);
