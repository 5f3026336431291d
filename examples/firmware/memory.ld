/* A small part of QEMU's MPS2 AN386. */
MEMORY {
  FLASH (rx) : ORIGIN = 0, LENGTH = 128K
  RAM (w) : ORIGIN = 0x20000000, LENGTH = 16K
}
ENTRY(reset)
SECTIONS {
  .text : { KEEP(*(.vectors)) *(.text .text.* .rodata .rodata.*) } > FLASH
  .ARM.exidx : { *(.ARM.exidx*) } > FLASH
  .data : { data_start = .; *(.data .data.*) data_end = .; } > RAM AT > FLASH
  .bss : { bss_start = .; *(.bss .bss.* COMMON) . = ALIGN(8); end = .; } > RAM
  data_image = LOADADDR(.data);
  stack_top = ORIGIN(RAM) + LENGTH(RAM);
}
