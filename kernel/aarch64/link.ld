/* The image as it lies in memory, and so in the flat file: a boot loader copies it anywhere and clears nothing. */
ENTRY(image_begin)
SECTIONS {
  . = 0;
  HIDDEN(image_begin = .);
  .text : { KEEP(*(.header)) *(.text .text.*) . = ALIGN(4096); }
  HIDDEN(code_end = .);
  .rodata : { *(.rodata .rodata.* .data.rel.ro .data.rel.ro.* .got .got.plt) }
  .rela.dyn : { HIDDEN(relocations_begin = .); *(.rela.*) HIDDEN(relocations_end = .); }
  .dynamic : { *(.dynamic) }
  .dynsym : { *(.dynsym) }
  .dynstr : { *(.dynstr) }
  .gnu.hash : { *(.gnu.hash) }
  .programs : { *(.programs) . = ALIGN(4096); }
  HIDDEN(constants_end = .);
  .data (TYPE = SHT_PROGBITS) : { BYTE(0) *(.data .data.* .bss .bss.*) . = ALIGN(4096); }
  HIDDEN(image_end = .);
  HIDDEN(data_bytes = ABSOLUTE(image_end - code_end));
  .init_array : { KEEP(*(.init_array*)) }
  /DISCARD/ : { *(.eh_frame .note.* .comment .interp .hash) }
}
ASSERT(SIZEOF(.init_array) == 0, "the kernel runs no constructors")
