/* One flat, position-independent image that starts with its head. */
SECTIONS
{
    . = 0;
    .text : { *(.head) *(.head.*) *(.text.hot*) *(.text*) *(.rodata*) *(.tail) }
    .writable : { *(.data*) *(.bss*) *(COMMON) *(.got) }
    ASSERT(SIZEOF(.writable) == 0, "an agent has no variables of its own: they are in its state")

    /* The data region follows the code region: AGENT_CODE_BYTES in agent/agent.h. */
    . = 0x40000;
    state = .;
    native_state = state + 0x500000; /* NATIVE_STATE_OFFSET in agent/native.h */

    /DISCARD/ : { *(.comment) *(.note*) *(.eh_frame*) }
}
