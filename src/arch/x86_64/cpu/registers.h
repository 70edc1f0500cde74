#pragma once

#include "memattach/arch/registers.h"

#include <sys/user.h>

#define REGISTER(registers, name) (registers)->words[offsetof(struct user_regs_struct, name) / 8]

_Static_assert(sizeof(struct registers) == sizeof(struct user_regs_struct), "registers");
