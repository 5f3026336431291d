find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
tenon_shipped_plugin(onnx tenon::tensors)
target_include_directories(onnx_plugin SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
