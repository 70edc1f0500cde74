/* Why a Ruby's hook sites were not found, as far as that can be told. */
#include "memattach/ruby/refusal.h"
#include "memattach/arch/sites.h"
#include "memattach/base/scope.h"

#include <unistd.h>

#define PROLOGUE_LENGTH 6

/* The first address at which the mapped code differs from `file`, or 0. */
static uint64_t find_changed_code(const struct image *image, int file)
{
    uint8_t page[PAGE_BYTES];
    VEC_EACH (segment, &image->segments) {
        struct range code = segment->range;
        for (uint64_t at = code.start; segment->executable && at < code.end; at += sizeof(page)) {
            size_t size = MIN(sizeof(page), code.end - at);
            const uint8_t *mapped = image_bytes(image, at, size);
            if (!mapped || pread(file, page, size, (off_t)(segment->offset + at - code.start)) !=
                               (ssize_t)size)
                return 0;
            for (size_t i = 0; i < size; i++)
                if (page[i] != mapped[i])
                    return at + i;
        }
    }
    return 0;
}

/* Without optimisation, even an accessor first puts its argument in its frame. */
static bool is_unoptimised(const struct image *image, struct range accessor)
{
    AUTO(vec_deinit) struct instructions code = {0};
    bool whole, spills = false;
    error_destroy(code_decode(image, accessor, &code, &whole));
    for (size_t i = 0; i < MIN(code.count, PROLOGUE_LENGTH); i++)
        spills |= code.items[i].to.kind == OPERAND_MEMORY && code.items[i].to.base == RBP &&
                  x86_is_register(&code.items[i].from, RDI);
    return spills;
}

static struct error *replace(struct error *symptom, struct error *cause)
{
    error_destroy(symptom);
    return cause;
}

struct error *ruby_explain_refusal(struct error *symptom, const struct image *image, int file)
{
    struct range accessor;
    if (!image->unwind_index)
        return replace(symptom, error_new("it has no .eh_frame_hdr, by which memattach finds its "
                                          "functions. Link Ruby with -Wl,--eh-frame-hdr"));
    if (!image_function(image, image_symbol(image, "rb_iseq_label"), &accessor))
        return replace(symptom, error_new("it has no unwind tables, by which memattach finds its "
                                          "functions. Compile Ruby with "
                                          "-fasynchronous-unwind-tables"));
    uint64_t changed = find_changed_code(image, file);
    if (changed)
        return error_suffix(symptom,
                            ". Its code differs from its file at %#lx, so remove any uprobe, "
                            "breakpoint or other tool's patch",
                            changed - image->bias);
    if (is_unoptimised(image, accessor))
        return error_suffix(symptom, ". It was compiled without optimisation: use -O2");
    return error_suffix(symptom, ". Use another build, or report this with the output of `ruby -v` "
                                 "and the compiler's options");
}
