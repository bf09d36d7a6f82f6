// Puts the programs' ELF files into the image. The build names them.
        .section .programs, "a"
        .balign 4096
broker: .incbin BROKER_FILE
#ifdef WORKER_FILE
        .balign 4096
worker: .incbin WORKER_FILE
#else
        .set worker, 0
#endif

        .section .data.rel.ro, "aw"
        .balign 8
        .globl program_files
program_files:
        .quad broker, worker

        .section .note.GNU-stack, "", %progbits
