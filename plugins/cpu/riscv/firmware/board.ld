/* The device defines the regions FLASH and RAM. The processor starts at the first byte of FLASH. */
ENTRY(tenon_board_reset)
SECTIONS {
  .text : { KEEP(*(.tenon_reset)) *(.text .text.*) } > FLASH
  .rodata : { *(.rodata .rodata.* .srodata .srodata.*) } > FLASH
  /* The emulator loads these where they lie, and its RAM starts as zeros. */
  .data : { *(.data .data.* .sdata .sdata.*) } > RAM
  .tdata : ALIGN(16) { *(.tdata .tdata.*) } > RAM
  .tbss : { *(.tbss .tbss.*) } > RAM
  tenon_thread_data = SIZEOF(.tdata) != 0 ? ADDR(.tdata) : ADDR(.tbss);
  /* A linker leaves no room for .tbss, where the C library keeps errno. */
  .bss : { . += SIZEOF(.tbss) + 16; *(.sbss .sbss.* .bss .bss.* COMMON) } > RAM
  .heap (NOLOAD) : ALIGN(16) { __heap_start = .; } > RAM
  tenon_stack_top = ORIGIN(RAM) + LENGTH(RAM);
  __heap_end = tenon_stack_top - 1M;
  /DISCARD/ : { *(.eh_frame) }
}
