set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)

set(FLOAT_ABI hard CACHE STRING "hard, softfp or soft")
add_compile_options(-mcpu=cortex-m4 -mfloat-abi=${FLOAT_ABI} -O2 -ffunction-sections -fdata-sections)
add_link_options(-mcpu=cortex-m4 -mfloat-abi=${FLOAT_ABI})
