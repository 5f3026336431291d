tenon_shipped_plugin(arm)
tenon_ship_files(arm firmware/board.c firmware/board.ld)

# Never built: it tells clang-tidy that this file is C.
add_library(arm_firmware OBJECT EXCLUDE_FROM_ALL firmware/board.c)
