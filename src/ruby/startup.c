#include "memattach/ruby/startup.h"
#include "memattach/ruby/classic.h"
#include "memattach/ruby/vm.h"

bool ruby_is_starting(struct ruby *ruby, uint64_t thread_pointer)
{
    struct ruby_vm vm;
    struct error *error = ruby_choose_layout(ruby);
    if (!error && ruby_is_classic(&ruby->layout))
        return false;
    if (!error)
        error = ruby_vm_locate(&vm, ruby);
    if (!error)
        error = ruby_vm_check_frames(&vm, thread_pointer);
    bool is_starting = error && error->kind == ERROR_AGAIN;
    error_destroy(error);
    return is_starting;
}
