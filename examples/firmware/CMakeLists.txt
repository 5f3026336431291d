cmake_minimum_required(VERSION 3.20)
set(CMAKE_TOOLCHAIN_FILE "${CMAKE_CURRENT_SOURCE_DIR}/cortex-m4.cmake")
project(firmware C)

find_program(TENON tenon REQUIRED)

# Runs tenon when CMake configures, and again when the model changes.
function(add_model prefix path)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${prefix}")
  execute_process(
    COMMAND "${TENON}" build "${path}" -p cortex-m4 --set "c.prefix=${prefix}" -o "${folder}"
    COMMAND_ERROR_IS_FATAL ANY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${path}")
  include("${folder}/${prefix}.cmake")
endfunction()

add_model(stripes "${CMAKE_CURRENT_SOURCE_DIR}/../model/model.tflite")
add_model(smoother "${CMAKE_CURRENT_SOURCE_DIR}/smoother.tflite")

add_executable(firmware.elf main.c startup.c)
target_link_libraries(firmware.elf PRIVATE tenon_stripes tenon_smoother)
target_link_options(firmware.elf PRIVATE
  -nostartfiles --specs=rdimon.specs -Wl,--gc-sections "-T${CMAKE_CURRENT_SOURCE_DIR}/memory.ld")
