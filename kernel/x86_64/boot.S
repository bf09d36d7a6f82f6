// The entry points for the boot loader and for secondary CPUs. They lead to 64-bit C++.
        .set code_selector, 0x08
        .set data_selector, 0x10
        .set boot_stack_bytes, 16384

        .section .multiboot, "ax"
        // Multiboot 1 is for a hypervisor's direct boot.
        .set multiboot1_flags, 1 << 16 | 1 << 1 | 1   // Addresses follow; a memory map; modules on page boundaries.
        .balign 8
multiboot1:
        .long 0x1BADB002, multiboot1_flags, -(0x1BADB002 + multiboot1_flags)
        .long multiboot1, image_begin, image_end, image_end, boot_entry

        // Multiboot 2 is for GRUB.
        .macro tag type, flags, words:vararg
        .balign 8
1:      .short \type, \flags
        .long 2f - 1b
        .ifnb \words
        .long \words
        .endif
2:
        .endm

        .balign 8
multiboot2:
        .long 0xE85250D6, 0, multiboot2_end - multiboot2, 0x100000000 - 0xE85250D6 - (multiboot2_end - multiboot2)
        tag 2, 0, multiboot2, image_begin, image_end, image_end
        tag 3, 0, boot_entry
        tag 4, 1, 2             // A text screen will do.
        tag 5, 1, 0, 0, 0       // So will any framebuffer.
        tag 6, 0                // Modules on page boundaries.
        tag 0, 0
multiboot2_end:

        // Turns on long mode with no-execute pages, and makes read-only pages apply to the kernel too (CR0.WP).
        .macro enter_long_mode target
        mov $1 << 5, %eax
        mov %eax, %cr4
        mov $boot_root, %eax
        mov %eax, %cr3
        mov $0xC0000080, %ecx
        rdmsr
        or $1 << 11 | 1 << 8, %eax
        wrmsr
        mov $0x80010033, %eax
        mov %eax, %cr0
        ljmpl $code_selector, $\target
        .endm

        .macro load_data_segments
        mov $data_selector, %eax
        mov %eax, %ss
        mov %eax, %ds
        mov %eax, %es
        xor %eax, %eax
        mov %eax, %fs
        mov %eax, %gs
        .endm

        .text
        .code32
        .globl boot_entry
boot_entry:
        cli
        cld
        mov %eax, %edi
        mov %ebx, %esi
        mov $0x80000001, %eax
        cpuid
        not %edx
        test $1 << 29 | 1 << 20, %edx
        jnz unfit_processor
        lgdt boot_gdt_pointer
        enter_long_mode first_cpu

unfit_processor:
        mov $unfit_text, %esi
        mov $0xB8000, %edi
        mov $0x3F8, %edx
        mov $0x07, %ah
1:      lodsb
        out %al, %dx
        cmp $'\n', %al
        je 2f
        stosw
        jmp 1b
2:      hlt
        jmp 2b

        .code64
first_cpu:
        load_data_segments
        mov $boot_stack + boot_stack_bytes, %esp
        mov %edi, %edi
        mov %esi, %esi
        call boot_main

other_cpu:
        load_data_segments
        mov starting_root(%rip), %rax
        mov %rax, %cr3
        mov starting_stack(%rip), %rsp
        call other_cpu_main

        // continue_on_stack(top, function)
        .globl continue_on_stack
continue_on_stack:
        mov %rdi, %rsp
        call *%rsi

        .section .rodata
unfit_text:
        .ascii "ternmq is refusing to serve: it needs a 64-bit CPU with no-execute pages \n"

        // This is copied to a page below 1 MiB, where a CPU starts in real mode.
        .code16
        .globl trampoline, trampoline_end
trampoline:
        cli
        lgdtl %cs:boot_gdt_pointer - trampoline
        enter_long_mode other_cpu
boot_gdt_pointer:
        .short 3 * 8 - 1
        .long boot_gdt
trampoline_end:

        .balign 8
boot_gdt:
        .quad 0, 0x00AF9B000000FFFF, 0x00CF93000000FFFF

        // Identity-maps the first 4 GiB, until the real page tables are built.
        .data
        .balign 4096
boot_root:
        .quad boot_gibibytes + 3
        .balign 4096
boot_gibibytes:
        .quad boot_pages + 3, boot_pages + 0x1003, boot_pages + 0x2003, boot_pages + 0x3003
        .balign 4096
boot_pages:
        .set page, 0
        .rept 2048
        .quad page << 21 | 0x83
        .set page, page + 1
        .endr
boot_stack:
        .skip boot_stack_bytes

        .section .note.GNU-stack, "", @progbits
