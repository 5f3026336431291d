tenon_shipped_plugin(riscv tenon::microkernel)
tenon_ship_files(riscv firmware/board.c firmware/board.ld)

# Never built: it tells clang-tidy that this file is C.
add_library(riscv_firmware OBJECT EXCLUDE_FROM_ALL firmware/board.c)
