/* The device defines the regions FLASH and RAM. */
MEMORY { VECTORS (r) : ORIGIN = 0, LENGTH = 1K }
ENTRY(tenon_board_reset)
SECTIONS {
  .vectors : { KEEP(*(.tenon_vectors)) } > VECTORS
  .text : { *(.text .text.* .init .fini) } > FLASH
  .ARM.exidx : { *(.ARM.exidx*) } > FLASH
  .rodata : { *(.rodata .rodata.*) } > FLASH
  /* The emulator loads these where they lie, and its RAM starts as zeros. */
  .data : { *(.data .data.*) } > RAM
  .bss : { *(.bss .bss.* COMMON) } > RAM
  .heap (NOLOAD) : ALIGN(8) { end = .; } > RAM
  tenon_stack_top = ORIGIN(RAM) + LENGTH(RAM);
}
