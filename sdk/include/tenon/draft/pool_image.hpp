// The bytes of a constant pool, for a code generator to embed or to write beside its code.
#pragma once

#include <map>
#include <string>
#include <tenon/draft/large_files.hpp>

namespace tenon {

// One `str` of so many bytes: the blobs at their offsets, and zeros between them. None is copied.
inline Node pool_image(const std::map<int64_t, Node>& blobs, int64_t bytes) {
  Nodes pieces;
  int64_t end = 0;
  for (const auto& [offset, blob] : blobs) {
    if (offset < end) throw Error("two constants overlap in their pool");
    pieces.insert(pieces.end(), {str(std::string(offset - end, '\0')), blob});
    end = offset + std::ssize(blob.text());
  }
  if (end > bytes) throw Error("a constant does not lie within its pool");
  pieces.push_back(str(std::string(bytes - end, '\0')));
  return joined_text(pieces);
}

}  // namespace tenon
