// Embeds the compiled kernels, which the driver loads from memory.
asm(".section .rodata\n"
    ".balign 16\n"
    ".globl normalise_fatbin\n"
    ".hidden normalise_fatbin\n"
    "normalise_fatbin:\n"
    ".incbin \"" STOKER_FATBIN
    "\"\n"
    ".previous\n");
