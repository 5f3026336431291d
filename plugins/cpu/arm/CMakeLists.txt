tenon_shipped_plugin(arm plumbing tenon::c_printer)
tenon_embed_files(arm firmware_parts firmware/main.c firmware/board.c firmware/board.ld)

# Never built: it tells clang-tidy that these files are C.
add_library(arm_firmware OBJECT EXCLUDE_FROM_ALL firmware/board.c firmware/main.c)
