/* The input is a mapped Ruby. Whatever is found in it must be something that could be patched.
 * The seed is built from fixtures/allocator. */
#include "../../src/arch/x86_64/code/emit.h"
#include "../../src/arch/x86_64/sites/hooks.h"
#include "../unit/memory_buffer.h"
#include "fuzz.h"
#include "memattach/ruby/vm.h"

#include <string.h>

#define BASE UINT64_C(0x10000000)

static void check_instruction(const struct image *image, const struct x86_instruction *instruction)
{
    REQUIRE(instruction->size && instruction->size <= X86_LONGEST);
    REQUIRE(image_segment(image, instruction->address));
}

static void check_hook(const struct image *image, const struct hook *hook)
{
    const struct detour *detour = &hook->detour;
    REQUIRE(hook->object < RIP && hook->object != RSP);
    REQUIRE(detour->count && detour->count <= DETOUR_LENGTH && detour->hook_at <= detour->count);
    REQUIRE(x86_end(&detour->moved[detour->count - 1]) - detour->moved[0].address >= X86_JUMP_SIZE);
    REQUIRE(is_on_one_page(detour->moved[0].address, X86_JUMP_SIZE));
    uint8_t bytes[DETOUR_LENGTH * X86_LONGEST];
    struct x86_code code = {.bytes = bytes, .capacity = sizeof(bytes), .address = BASE};
    for (size_t i = 0; i < detour->count; i++) {
        check_instruction(image, &detour->moved[i]);
        REQUIRE(detour->moved[i].movable);
        REQUIRE(!i || detour->moved[i].address == x86_end(&detour->moved[i - 1]));
        x86_emit_moved(&code, &detour->moved[i]);
    }
}

static void find_sites(const struct image *image, bool force_slow)
{
    AUTO(ruby_sites_deinit) struct ruby_sites sites = {0};
    if (!accepted(ruby_find_sites(
            &sites, image, (struct site_options){.force_slow = force_slow, .ractors = true})))
        return;
    VEC_EACH (hook, &sites.hooks->hooks)
        check_hook(image, hook);
    VEC_EACH (guard, &sites.hooks->guards) {
        check_instruction(image, &guard->branch);
        REQUIRE(guard->branch.operation == OP_BRANCH && (guard->forced || !force_slow));
    }
    VEC_EACH (call, &sites.hooks->slow_calls) {
        check_instruction(image, call);
        REQUIRE(call->size >= X86_JUMP_SIZE &&
                addresses_have(&sites.hooks->slow_paths, call->target));
    }
}

static void read_vm(struct ruby *ruby)
{
    struct ruby_vm vm;
    struct ruby_counters counters = {0};
    if (!accepted(ruby_choose_layout(ruby)) || !accepted(ruby_vm_locate(&vm, ruby)))
        return;
    ruby_vm_read(&vm, &counters);
    REQUIRE(counters.major_gcs <= counters.gcs);
    accepted(ruby_vm_check_frames(&vm, BASE + 0x1040));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct memory_buffer mapped = memory_buffer(BASE, data, size);
    struct mapping file = {BASE, BASE + size, .inode = 1, .executable = true, .name = "ruby"};
    struct maps maps = {.list = {&file, 1, 1}};
    AUTO(ruby_deinit) struct ruby ruby = {0};
    if (accepted(ruby_find(&ruby, &mapped.memory, &maps))) {
        read_vm(&ruby);
        find_sites(&ruby.image, size % 4 == 1);
    }
    return 0;
}
