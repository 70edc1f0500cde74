/* newobj_slowpath_wb_protected and _unprotected in gc.c, known by the one message that they have.
 */
#include "finders.h"
#include "memattach/base/scope.h"

#define MESSAGE "object allocation during garbage collection phase"
#define SLOW_PATH_LIMIT 8 /* the compiler may clone them */
#define OWNER_DEPTH 3

/* The message is often in a piece of cold code, which has no return, or is entered midway. */
static struct error *add_owners(struct hook_sites *sites, const struct image *image,
                                uint64_t address, int depth)
{
    struct range function;
    if (depth > OWNER_DEPTH || sites->slow_paths.count > SLOW_PATH_LIMIT ||
        !image_function(image, address, &function))
        return error_new(
            "its allocator's slow path is compiled in a way that memattach does not recognise");
    if (addresses_have(&sites->slow_paths, function.start))
        return NULL;

    AUTO(vec_deinit) struct instructions code = {0};
    bool returns = false;
    TRY(code_decode(image, function, &code, NULL));
    VEC_EACH (instruction, &code)
        returns |= instruction->operation == OP_RETURN;

    AUTO(vec_deinit) struct instructions references = {0};
    TRY(code_find_references(image, function, &references));
    if (!returns) {
        VEC_EACH (reference, &references)
            TRY(add_owners(sites, image, reference->address, depth + 1));
        return NULL;
    }

    TRY(VEC_PUSH(&sites->slow_paths, function.start));
    VEC_EACH (reference, &references) {
        if (reference->target != function.start && reference->target)
            continue; /* its cold code, jumping back */
        if (!reference->target || reference->size < X86_JUMP_SIZE)
            return error_new("its allocator's slow path is reached at %#lx in a way that cannot be "
                             "redirected",
                             reference->address - image->bias);
        TRY(VEC_PUSH(&sites->slow_calls, *reference));
    }
    return NULL;
}

bool redirects_call(const struct hook_sites *sites, const struct x86_instruction *call)
{
    VEC_EACH (hook, &sites->hooks)
        if (hook->kind == HOOK_SLOW_PATH && hook->detour.moved[0].address == call->target)
            return false;
    return true;
}

/* A displacement that lies across two pages cannot be changed in one write. */
static struct error *hook_entries_as_needed(struct hook_sites *sites, const struct image *image)
{
    VEC_EACH (call, &sites->slow_calls) {
        struct range function;
        if (is_on_one_page(x86_end(call) - sizeof(int32_t), sizeof(int32_t)) ||
            !redirects_call(sites, call) || !image_function(image, call->target, &function))
            continue;
        AUTO(flow_deinit) struct flow flow = {0};
        struct hook hook = {.kind = HOOK_SLOW_PATH, .object = RAX};
        TRY(flow_init(&flow, image, function));
        if (flow.code.count && !flow.nodes[0].joined && detour_across(&flow, 0, &hook.detour))
            TRY(VEC_PUSH(&sites->hooks, hook));
    }
    return NULL;
}

struct error *find_slow_paths(struct hook_sites *sites, const struct image *image)
{
    uint64_t message = image_find_bytes(image, MESSAGE, sizeof(MESSAGE), false);
    AUTO(vec_deinit) struct instructions references = {0};
    if (message)
        TRY(code_find_references(image, (struct range){message, message + 1}, &references));
    VEC_EACH (reference, &references)
        TRY(add_owners(sites, image, reference->address, 0));
    if (sites->slow_paths.count < 2 || !sites->slow_calls.count)
        return error_new("its allocator's slow paths were not found");
    return hook_entries_as_needed(sites, image);
}
