foreach(part main.c board.c board.ld)
  file(READ firmware/${part} text)
  string(MAKE_C_IDENTIFIER ${part} name)
  string(APPEND definitions "inline constexpr char ${name}[] = R\"part(${text})part\";\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS firmware/${part})
endforeach()
file(CONFIGURE OUTPUT firmware_parts.hpp CONTENT "@definitions@" @ONLY)

tenon_shipped_plugin(arm)
target_include_directories(arm_plugin SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")

# Never built: it tells clang-tidy that these files are C.
add_library(arm_firmware OBJECT EXCLUDE_FROM_ALL firmware/board.c firmware/main.c)
