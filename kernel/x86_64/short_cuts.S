// The broker's sleep and wake, in about twenty instructions. A nested host that emulates ring 0 takes microseconds for
// each, and an idle broker does little else. They need x2APIC, and the scheduler says when they are safe.
        .set sleep_call, 0
        .set wake_call, 1
        .set call_vector, 3
        .set timer_vector, 0x40
        .set device_vector, 0x41
        .set end_of_interrupt, 0x80B
        .set command, 0x830
        .set timer_start, 0x838
        // Above the stack, and the five words that the processor pushes: the number of CPUs, or 0 to go the long way.
        .set allowed_cpus, 40

        .text
        .globl call_entry, timer_entry, device_entry
call_entry:
        cmpq $0, allowed_cpus(%rsp)
        je long_way
        cmp $sleep_call, %rax
        jne not_sleep
        imul timer_scale(%rip), %rsi
        shr $24, %rsi
        lea 1(%rsi), %eax
        xor %edx, %edx
        mov $timer_start, %ecx
        wrmsr
        sti
        hlt
after_halt:
        // Some other interrupt came, which the scheduler must hear of: this becomes a sleep that is over.
        cli
        mov $sleep_call, %eax
        xor %edi, %edi
        jmp long_way

not_sleep:
        cmp $wake_call, %rax
        jne long_way
        test %rdi, %rdi
        jnz long_way
        cmp allowed_cpus(%rsp), %rsi
        jae long_way
        movzbl apic_ids(%rsi), %edx
        mov $device_vector, %eax
        mov $command, %ecx
        wrmsr
        iretq

long_way:
        jmp trap_entries + 16 * call_vector

        // In the short cut's halt, ends the interrupt and returns from the sleep. %edx is still 0.
        .macro end_sleep vector
        cmpq $after_halt, (%rsp)
        jne trap_entries + 16 * \vector
        testb $3, 8(%rsp)
        jnz trap_entries + 16 * \vector
        xor %eax, %eax
        mov $end_of_interrupt, %ecx
        wrmsr
        .if \vector == timer_vector
        // The scheduler's watch needs a timer that runs. After any other interrupt, the sleep's still does.
        mov watch_ticks(%rip), %eax
        mov $timer_start, %ecx
        wrmsr
        .endif
        mov 24(%rsp), %rsp
        iretq
        .endm

timer_entry:
        end_sleep timer_vector
device_entry:
        end_sleep device_vector

        .section .note.GNU-stack, "", @progbits
