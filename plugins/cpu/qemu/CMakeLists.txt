tenon_shipped_plugin(qemu plumbing tenon::c_printer)
tenon_embed_files(qemu firmware_parts firmware/main.c)

# Never built: it tells clang-tidy that this file is C.
add_library(qemu_firmware OBJECT EXCLUDE_FROM_ALL firmware/main.c)
