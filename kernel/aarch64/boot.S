// The entry points for UEFI, a hypervisor's direct boot and secondary CPUs. They lead to C++ at EL1, with the MMU on.
        .set boot_stack_bytes, 16384

        .macro load_address register, symbol
        adrp \register, \symbol
        add \register, \register, :lo12:\symbol
        .endm

        // The file is both an Image of Linux's arm64 boot protocol, which GRUB and hypervisors load, and a PE program.
        .section .header, "ax"
header:
        ccmp x18, #0, #0xD, pl          // Its first bytes are "MZ".
        b direct_entry
        .quad 0, image_end - header
        .quad 0xA                       // Little-endian, pages of 4 KiB, at any address.
        .quad 0, 0, 0
        .ascii "ARM\x64"
        .long pe_header - header
pe_header:
        .ascii "PE\0\0"
        .short 0xAA64, 2
        .long 0, 0, 0
        .short sections - optional_header, 0x0206
optional_header:
        .short 0x020B, 0
        .long code_end - code_begin, image_end - header, 0, uefi_entry - header, code_begin - header
        .quad 0
        .long 4096, 4096
        .short 0, 0, 0, 0, 0, 0         // With an image version of 0, GRUB names the modules in the device tree.
        .long 0, image_end - header, code_begin - header, 0
        .short 10, 0x0100               // A UEFI application, NX-compatible.
        .quad 0, 0, 0, 0
        .long 0, 6
        .quad 0, 0, 0, 0, 0, 0
sections:
        .ascii ".text\0\0\0"
        .long code_end - code_begin, code_begin - header, code_end - code_begin, code_begin - header
        .long 0, 0, 0, 0x60000020
        .ascii ".data\0\0\0"
        .long data_bytes, code_end - header, data_bytes, code_end - header, 0, 0, 0, 0xC0000040
        .balign 4096
code_begin:

direct_entry:
        load_address x2, direct_main
        b 1f
uefi_entry:
        load_address x2, uefi_main
        // There is one kind of relocation: the base plus a constant.
1:      load_address x3, header
        load_address x4, relocations_begin
        load_address x5, relocations_end
2:      ldr x6, [x4]
        ldr x7, [x4, #16]
        add x7, x7, x3
        str x7, [x3, x6]
        add x4, x4, #24
        cmp x4, x5
        b.lo 2b
        // Under UEFI, stay on the firmware's stack for now: it is large enough for the boot services.
        load_address x3, direct_main
        cmp x2, x3
        b.ne 3f
        load_address x3, boot_stack + boot_stack_bytes
        mov sp, x3
3:      br x2

        // PSCI starts a secondary CPU here, with the top of its stack in x0.
        .globl other_cpu_entry, enter_own_space
other_cpu_entry:
        load_address x1, other_cpu_main
        load_address x2, starting_root
        ldr x2, [x2]

        // enter_own_space(stack top, function, root table). It writes no memory while the MMU is off.
enter_own_space:
        msr daifset, #0xF
        ldr x3, =0x30D00800             // SCTLR_EL1 with the MMU and caches off.
        ldr x4, =0x04FFFF               // MAIR_EL1: RAM, heap (made tagged later) and device memory.
        ldr x5, =0x2080903510           // TCR_EL1: 48-bit TTBR0 only, cacheable tables, top byte ignored.
        ldr x6, =0x34DDD81D             // SCTLR_EL1 with the MMU, caches, stack alignment checks and WXN.
        mrs x7, CurrentEL
        cmp x7, #2 << 2
        b.ne at_el1

        // Started at EL2: disable all its traps, then drop to EL1.
        ldr x7, =(1 << 56) | (3 << 40) | (1 << 31)
        msr hcr_el2, x7
        mov x7, #3
        msr cnthctl_el2, x7
        msr cntvoff_el2, xzr
        mov x7, #0x33FF
        msr cptr_el2, x7
        msr hstr_el2, xzr
        msr vttbr_el2, xzr
        mrs x7, midr_el1
        msr vpidr_el2, x7
        mrs x7, mpidr_el1
        msr vmpidr_el2, x7
        load_address x7, has_gic_registers
        ldrb w7, [x7]
        cbz w7, 1f
        mov x7, #0xF
        msr icc_sre_el2, x7
        isb
        msr ich_hcr_el2, xzr
1:      msr sctlr_el1, x3
        mov x7, #0x3C5
        msr spsr_el2, x7
        adr x7, at_el1
        msr elr_el2, x7
        eret

at_el1:
        msr sctlr_el1, x3
        isb
        mrs x7, id_aa64mmfr0_el1
        and x7, x7, #0xF
        mov x8, #5
        cmp x7, x8
        csel x7, x7, x8, lo
        orr x5, x5, x7, lsl #32
        msr mair_el1, x4
        msr tcr_el1, x5
        msr ttbr0_el1, x2
        load_address x7, vectors
        msr vbar_el1, x7
        isb
        tlbi vmalle1
        ic iallu
        dsb nsh
        isb
        msr sctlr_el1, x6
        isb
        msr spsel, #1
        mov sp, x0
        blr x1
        .ltorg

        .data
        .balign 16
boot_stack:
        .skip boot_stack_bytes

        .section .note.GNU-stack, "", %progbits
