find_path(TENON_FLATBUFFERS_INCLUDE flatbuffers/flatbuffers.h REQUIRED)
tenon_shipped_plugin(tflite)
target_include_directories(tflite_plugin SYSTEM PRIVATE "${TENON_FLATBUFFERS_INCLUDE}")
