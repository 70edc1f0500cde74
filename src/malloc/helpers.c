#include "memattach/malloc/helpers.h"
#include "memattach/arch/x86_64/flow.h"
#include "memattach/base/scope.h"

#include <string.h>

/* Between an exported helper and the function that calls malloc, there are only small ones. */
#define GO_BETWEEN_BYTES 400
#define HELPER_BYTES 4096
#define DEPTH_LIMIT 4
#define VISIT_LIMIT 200
#define FRAME_LIMIT 1024
#define UNREACHED (-1)
#define UNKNOWN (-2)

/* Each comes after those that it may call. */
static const char *const exported[] = {
    "ruby_xmalloc",
    "ruby_xmalloc2",
    "ruby_xcalloc",
    "ruby_sized_xrealloc",
    "ruby_sized_xrealloc2",
    "ruby_xrealloc",
    "ruby_xrealloc2",
    "ruby_strdup",
    "rb_alloc_tmp_buffer_with_count",
    "rb_alloc_tmp_buffer",
    "rb_data_object_zalloc",
    "rb_data_typed_object_zalloc",
    "strdup",
    "strndup",
    "wcsdup",
    "_Znwm",
    "_Znam",
    "_ZnwmRKSt9nothrow_t",
    "_ZnamRKSt9nothrow_t",
    "_ZnwmSt11align_val_t",
    "_ZnamSt11align_val_t",
    "_ZnwmSt11align_val_tRKSt9nothrow_t",
    "_ZnamSt11align_val_tRKSt9nothrow_t",
};

struct search {
    const struct image *image;
    const struct allocator *allocator;
    struct helper_calls *calls;
    struct addresses visited, helpers;
};

bool helpers_may_be_in(const char *file_name)
{
    static const char *const starts[] = {"libc.so", "libc-", "ld-musl", "libstdc++", "libc++"};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (!strncmp(file_name, starts[i], strlen(starts[i])))
            return true;
    return false;
}

static int depth_after(const struct x86_instruction *instruction, int depth)
{
    enum x86_operation operation = instruction->operation;
    if (depth < 0 || operation == OP_CALL)
        return depth;
    if (operation == OP_PUSH || operation == OP_POP)
        return operation == OP_PUSH ? depth + 8 : depth >= 8 ? depth - 8 : UNKNOWN;
    if (!(instruction->written & REGISTER_BIT(RSP)))
        return depth;
    int64_t step = (int32_t)instruction->from.value;
    if ((operation != OP_SUB && operation != OP_ADD) || instruction->from.kind != OPERAND_CONSTANT)
        return UNKNOWN;
    step = depth + (operation == OP_SUB ? step : -step);
    return step >= 0 && step <= FRAME_LIMIT ? (int)step : UNKNOWN;
}

/* The bytes that the function has on the stack before each instruction. Where two ways to one
 * disagree, it is unknown. */
static void find_depths(const struct flow *flow, int *depths)
{
    for (size_t i = 0; i < flow->code.count; i++)
        depths[i] = i ? UNREACHED : 0;
    for (bool changed = true; changed;) {
        changed = false;
        for (size_t i = 0; i < flow->code.count; i++) {
            int after = depth_after(&flow->code.items[i], depths[i]);
            uint32_t successors[] = {flow->nodes[i].next, flow->nodes[i].taken};
            for (size_t j = 0; after != UNREACHED && j < COUNT_OF(successors); j++) {
                int *depth = successors[j] == FLOW_NONE ? NULL : &depths[successors[j]];
                if (!depth || *depth == after || *depth == UNKNOWN)
                    continue;
                *depth = *depth == UNREACHED ? after : UNKNOWN;
                changed = true;
            }
        }
    }
}

static bool goes_out(const struct flow *flow, size_t node)
{
    enum x86_operation operation = flow->code.items[node].operation;
    return operation == OP_CALL || (operation != OP_RETURN && flow->nodes[node].leaves);
}

static uint64_t callee_of(const struct search *search, const struct x86_instruction *call)
{
    const char *name = code_imported_callee(search->image, call);
    return name ? image_symbol(search->image, name) : call->target;
}

static bool calls_allocator(const struct search *search, const struct x86_instruction *call)
{
    const char *name = code_imported_callee(search->image, call);
    VEC_EACH (function, &search->allocator->functions)
        if (shape_allocates(function->shape) && function->address == call->target)
            return true;
    return name && allocator_has(search->allocator, name);
}

static struct error *visit(struct search *search, uint64_t start, int depth);

static struct error *visit_callees(struct search *search, const struct flow *flow, int depth)
{
    for (size_t i = 0; i < flow->code.count; i++)
        if (goes_out(flow, i) && calls_allocator(search, &flow->code.items[i]))
            return NULL;
    for (size_t i = 0; i < flow->code.count; i++)
        if (goes_out(flow, i) &&
            addresses_have(&search->helpers, callee_of(search, &flow->code.items[i])))
            return NULL;
    for (size_t i = 0; i < flow->code.count; i++)
        if (goes_out(flow, i) && (flow->nodes[i].leaves || flow->nodes[i].next != FLOW_NONE))
            TRY(visit(search, callee_of(search, &flow->code.items[i]), depth + 1));
    return NULL;
}

static struct error *visit(struct search *search, uint64_t start, int depth)
{
    struct range function;
    if (addresses_have(&search->visited, start) || search->visited.count == VISIT_LIMIT ||
        !image_function(search->image, start, &function) || function.start != start ||
        function.end - function.start > HELPER_BYTES)
        return NULL;
    TRY(VEC_PUSH(&search->visited, start));
    AUTO(flow_deinit) struct flow flow = {0};
    TRY(flow_init(&flow, search->image, function));
    if (depth < DEPTH_LIMIT && (!depth || function.end - function.start <= GO_BETWEEN_BYTES))
        TRY(visit_callees(search, &flow, depth));

    AUTO_FREE int *depths = calloc(flow.code.count + 1, sizeof(*depths));
    if (!depths)
        return error_no_memory();
    find_depths(&flow, depths);
    for (size_t i = 0; flow.whole && i < flow.code.count; i++) {
        const struct x86_instruction *call = &flow.code.items[i];
        if (!goes_out(&flow, i) || !(calls_allocator(search, call) ||
                                     addresses_have(&search->helpers, callee_of(search, call))))
            continue;
        TRY(addresses_add(&search->helpers, start));
        /* The stack is aligned at every call, which checks the sum. */
        if (call->operation == OP_CALL && depths[i] % 16 == 8)
            TRY(VEC_PUSH(search->calls,
                         (struct helper_call){x86_end(call), (uint32_t)depths[i] / 8 + 1}));
    }
    return NULL;
}

struct error *helpers_find(struct helper_calls *calls, const struct image *image,
                           const struct allocator *allocator)
{
    struct search search = {image, allocator, calls, {0}, {0}};
    struct error *error = NULL;
    for (size_t i = 0; i < COUNT_OF(exported) && !error; i++)
        error = visit(&search, image_symbol(image, exported[i]), 0);
    vec_deinit(&search.visited);
    vec_deinit(&search.helpers);
    return error;
}
