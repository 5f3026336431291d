# Only scripts/fuzz builds this, since it needs Clang.
set(cli "${PROJECT_SOURCE_DIR}/framework/cli")
add_executable(fuzz_readers EXCLUDE_FROM_ALL
  mutator.cpp readers.cpp "${cli}/npy.cpp" "${cli}/npz.cpp")
target_include_directories(fuzz_readers PRIVATE "${cli}")
target_link_libraries(fuzz_readers PRIVATE tenon tenon_fmt ZLIB::ZLIB)
target_link_options(fuzz_readers PRIVATE -fsanitize=fuzzer)
set_target_properties(fuzz_readers PROPERTIES ENABLE_EXPORTS ON)

# Unoptimised, the kernel's start would take most of each input's time.
if(TENON_SANITIZE MATCHES fuzzer)
  target_compile_options(tenon PRIVATE -O1)
endif()
