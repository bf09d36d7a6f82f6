// The kernel's entry points for faults, interrupts and system calls. Each saves the registers in a Frame, and on return
// loads what the Frame then holds.
        .text
        .balign 16
        .globl trap_entries
trap_entries:
        .set vector, 0
        .rept 256
        .balign 16
        // The processor pushes an error code for these.
        .if !(vector == 8 || (vector >= 10 && vector <= 14) || vector == 17 || vector == 21 || vector == 29 || vector == 30)
        push $0
        .endif
        push $vector
        jmp enter_kernel
        .set vector, vector + 1
        .endr

enter_kernel:
        .irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11, rbx, rbp, r12, r13, r14, r15
        push %\register
        .endr
        cld
        mov %rsp, %rdi
        call on_trap
        jmp leave_kernel

        // return_to(frame)
        .globl return_to
return_to:
        mov %rdi, %rsp
leave_kernel:
        .irp register, r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax
        pop %\register
        .endr
        add $16, %rsp
        iretq

        // These run in ring 3, so they have a page to themselves. They save to %rdi and load from %rsi.
        .balign 4096
        .globl swap_by_xsave, swap_by_fxsave
swap_by_xsave:
        xsave64 (%rdi)
        xrstor64 (%rsi)
        int3
swap_by_fxsave:
        fxsave64 (%rdi)
        fxrstor64 (%rsi)
        int3
        .balign 4096, 0xCC

        // The compiler may call these for any copy.
        .globl memcpy, memmove, memset
memmove:
        mov %rdi, %rax
        sub %rsi, %rax
        cmp %rdx, %rax
        jae memcpy
        mov %rdi, %rax
        lea -1(%rdi, %rdx), %rdi
        lea -1(%rsi, %rdx), %rsi
        mov %rdx, %rcx
        std
        rep movsb
        cld
        ret
memcpy:
        mov %rdi, %rax
        mov %rdx, %rcx
        shr $3, %rcx
        rep movsq
        mov %edx, %ecx
        and $7, %ecx
        rep movsb
        ret
memset:
        mov %rdi, %r8
        movzbl %sil, %eax
        movabs $0x0101010101010101, %rcx
        imul %rcx, %rax
        mov %rdx, %rcx
        shr $3, %rcx
        rep stosq
        mov %edx, %ecx
        and $7, %ecx
        rep stosb
        mov %r8, %rax
        ret

        .section .note.GNU-stack, "", @progbits
