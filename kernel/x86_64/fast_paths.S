// Fast paths for the broker's sleep and wake calls, in about twenty instructions. A nested host that emulates ring 0
// takes microseconds for each instruction, and an idle broker does little else. They need x2APIC, and the scheduler
// enables them only when they are safe.
        .set sleep_call, 0
        .set wake_call, 1
        .set call_vector, 3
        .set timer_vector, 0x40
        .set device_vector, 0x41
        .set end_of_interrupt, 0x80B
        .set command, 0x830
        .set timer_start, 0x838
        // The offset of the word above the CPU's five-word interrupt frame. It holds the number of CPUs, or 0 if the
        // fast paths are off.
        .set allowed_cpus, 40

        .text
        .globl call_entry, timer_entry, device_entry
call_entry:
        cmpq $0, allowed_cpus(%rsp)
        je slow_path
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
        // Another interrupt came, which the scheduler must see. Take the slow path, as a sleep with a past deadline.
        cli
        mov $sleep_call, %eax
        xor %edi, %edi
        jmp slow_path

not_sleep:
        cmp $wake_call, %rax
        jne slow_path
        test %rdi, %rdi
        jnz slow_path
        cmp allowed_cpus(%rsp), %rsi
        jae slow_path
        movzbl apic_ids(%rsi), %edx
        mov $device_vector, %eax
        mov $command, %ecx
        wrmsr
        iretq

slow_path:
        jmp trap_entries + 16 * call_vector

        // If this interrupted the fast path's hlt, acknowledges it and returns from the sleep. %edx is still 0.
        .macro end_sleep vector
        cmpq $after_halt, (%rsp)
        jne trap_entries + 16 * \vector
        testb $3, 8(%rsp)
        jnz trap_entries + 16 * \vector
        xor %eax, %eax
        mov $end_of_interrupt, %ecx
        wrmsr
        .if \vector == timer_vector
        // The watchdog needs a running timer. After any other interrupt, the sleep's timer is still running.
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
