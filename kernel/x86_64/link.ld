/* The image as it lies in memory, and so in the flat file: a boot loader copies it and clears nothing. */
ENTRY(boot_entry)
SECTIONS {
  . = 16M;
  image_begin = .;
  .text : { KEEP(*(.multiboot)) *(.text .text.*) }
  . = ALIGN(4096);
  code_end = .;
  .rodata : { *(.rodata .rodata.* .data.rel.ro) }
  .programs : { *(.programs) }
  . = ALIGN(4096);
  constants_end = .;
  .data (TYPE = SHT_PROGBITS) : { BYTE(0) *(.data .data.* .bss .bss.*) . = ALIGN(4096); }
  image_end = .;
  .init_array : { KEEP(*(.init_array*)) }
  /DISCARD/ : { *(.eh_frame .note.* .comment) }
}
ASSERT(SIZEOF(.init_array) == 0, "the kernel runs no constructors")
