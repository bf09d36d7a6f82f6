/* A ring-3 program. The kernel maps its file in place, so every segment is whole pages, zeroed data included. */
ENTRY(program_entry)
PHDRS {
  constants PT_LOAD FILEHDR PHDRS FLAGS(4);
  code PT_LOAD FLAGS(5);
  data PT_LOAD FLAGS(6);
  dynamic PT_DYNAMIC;
}
SECTIONS {
  HIDDEN(program_begin = .);
  . = SIZEOF_HEADERS;
  .dynsym : { *(.dynsym) } :constants
  .dynstr : { *(.dynstr) }
  .gnu.hash : { *(.gnu.hash) }
  .rela.dyn : { HIDDEN(relocations_begin = .); *(.rela.*) HIDDEN(relocations_end = .); }
  .rodata : { *(.rodata .rodata.*) . = ALIGN(4096); }
  .text : { *(.init) *(.plt .plt.*) *(.text .text.*) . = ALIGN(4096); } :code
  .init_array : {
    HIDDEN(sealed_begin = .);
    HIDDEN(constructors_begin = .);
    KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*))) KEEP(*(.init_array))
    HIDDEN(constructors_end = .);
  } :data
  .dynamic : { *(.dynamic) } :data :dynamic
  .data.rel.ro : { *(.data.rel.ro .data.rel.ro.* .got .got.plt) . = ALIGN(4096); HIDDEN(sealed_end = .); } :data
  .data (TYPE = SHT_PROGBITS) : { BYTE(0) *(.data .data.* .bss .bss.* COMMON) . = ALIGN(4096); }
  .tdata : { *(.tdata .tdata.* .tbss .tbss.*) }
  /DISCARD/ : { *(.eh_frame .gcc_except_table* .note.* .comment .fini_array*) }
}
ASSERT(SIZEOF(.tdata) == 0, "there is no thread_local here: use the thread's header page")
