// Changes a model's buffers and metadata without knowing the rest of its schema: the file stays as
// it is, behind a new root table that refers into it.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "plumbing/tflite_file/verified_table.hpp"

namespace tenon::tflite {

struct Patch {
  std::map<uint32_t, std::vector<uint8_t>> buffers;      // new contents, by index
  std::map<std::string, std::vector<uint8_t>> metadata;  // added, or replaced, by name
};

// The file must have passed read_model. New data is aligned to 16 bytes. Throws MalformedModel.
std::string patched(VerifiedFile& file, const Patch& patch);

}  // namespace tenon::tflite
