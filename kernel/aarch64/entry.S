// The kernel's exception vectors. Each saves the registers in a Frame, and on return loads what the Frame then holds.
        .set frame_bytes, 34 * 8

        .macro each_pair operation
        .irp pair, "x2, x3, [sp, #16]", "x4, x5, [sp, #32]", "x6, x7, [sp, #48]", "x8, x9, [sp, #64]", \
                "x10, x11, [sp, #80]", "x12, x13, [sp, #96]", "x14, x15, [sp, #112]", "x16, x17, [sp, #128]", \
                "x18, x19, [sp, #144]", "x20, x21, [sp, #160]", "x22, x23, [sp, #176]", "x24, x25, [sp, #192]", \
                "x26, x27, [sp, #208]", "x28, x29, [sp, #224]"
        \operation \pair
        .endr
        .endm

        .text
        .balign 2048
        .globl vectors
vectors:
        .set slot, 0
        .rept 16
        .balign 128
        stp x0, x1, [sp, #-frame_bytes]!
        mov x1, #slot
        b enter_kernel
        .set slot, slot + 1
        .endr

enter_kernel:
        each_pair stp
        mrs x2, sp_el0
        stp x30, x2, [sp, #240]
        mrs x2, elr_el1
        mrs x3, spsr_el1
        stp x2, x3, [sp, #256]
        mov x0, sp
        bl on_trap
        mov x0, sp

        // return_to(frame)
        .globl return_to
return_to:
        mov sp, x0
        ldp x2, x3, [sp, #256]
        msr elr_el1, x2
        msr spsr_el1, x3
        ldp x30, x2, [sp, #240]
        msr sp_el0, x2
        each_pair ldp
        ldp x0, x1, [sp], #frame_bytes
        eret
        dsb nsh                         // Stops speculation past the eret.
        isb

        // save_vectors(area) and load_vectors(area)
        .arch_extension simd
        .macro each_vector operation
        .irp four, "v0.2d-v3.2d", "v4.2d-v7.2d", "v8.2d-v11.2d", "v12.2d-v15.2d", "v16.2d-v19.2d", "v20.2d-v23.2d", \
                "v24.2d-v27.2d", "v28.2d-v31.2d"
        \operation {\four}, [x0], #64
        .endr
        .endm

        .globl save_vectors, load_vectors
save_vectors:
        each_vector st1
        mrs x1, fpcr
        mrs x2, fpsr
        stp x1, x2, [x0]
        ret
load_vectors:
        each_vector ld1
        ldp x1, x2, [x0]
        msr fpcr, x1
        msr fpsr, x2
        ret

        // The compiler may call these for any copy. They use word accesses only at aligned addresses.
        .globl memcpy, memmove, memset
memmove:
        sub x3, x0, x1
        cmp x3, x2
        b.hs memcpy
1:      sub x2, x2, #1
        ldrb w4, [x1, x2]
        strb w4, [x0, x2]
        cbnz x2, 1b
        ret
memcpy:
        mov x3, x0
        orr x4, x0, x1
        tst x4, #7
        b.ne 2f
1:      cmp x2, #16
        b.lo 2f
        ldp x4, x5, [x1], #16
        stp x4, x5, [x3], #16
        sub x2, x2, #16
        b 1b
2:      cbz x2, 3f
        ldrb w4, [x1], #1
        strb w4, [x3], #1
        sub x2, x2, #1
        b 2b
3:      ret
memset:
        mov x3, x0
        and x1, x1, #0xFF
        mov x4, #0x0101010101010101
        mul x1, x1, x4
        tst x0, #7
        b.ne 2f
1:      cmp x2, #16
        b.lo 2f
        stp x1, x1, [x3], #16
        sub x2, x2, #16
        b 1b
2:      cbz x2, 3f
        strb w1, [x3], #1
        sub x2, x2, #1
        b 2b
3:      ret

        .section .note.GNU-stack, "", %progbits
