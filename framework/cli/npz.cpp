// Offsets and signatures are those of PKWARE's APPNOTE.TXT, sections 4.3 and 4.5.3.
#include "npz.hpp"

#define ZLIB_CONST
#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <set>

#include "report.hpp"

namespace tenon::cli {
namespace {

constexpr uint64_t kStored = 0;
constexpr uint64_t kDeflated = 8;
constexpr uint64_t kDeflatesBestRatio = 1032;
constexpr uint64_t kInZip64Field = 0xFFFFFFFF;

// Whether the stream fills exactly `size` bytes.
bool inflate_into(char* target, uint64_t size, std::string_view packed) {
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  stream.next_in = reinterpret_cast<const Bytef*>(packed.data());
  stream.next_out = reinterpret_cast<Bytef*>(target);
  int status = Z_OK;
  while (status == Z_OK) {
    stream.avail_in = std::min<uint64_t>(packed.size() - stream.total_in, UINT_MAX);
    stream.avail_out = std::min<uint64_t>(size - stream.total_out, UINT_MAX);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  inflateEnd(&stream);
  return status == Z_STREAM_END && stream.total_out == size;
}

}  // namespace

Archive::Archive(std::string_view file, std::string path) : file_(file), path_(std::move(path)) {
  const size_t end = file.rfind("PK\5\6");
  require(end != std::string_view::npos);
  uint64_t count = number_at(end + 10, 2);
  uint64_t entry = number_at(end + 16, 4);
  if (end >= 20 && bytes_at(end - 20, 4) == "PK\6\7") {
    const uint64_t zip64_end = number_at(end - 12, 8);
    require(bytes_at(zip64_end, 4) == "PK\6\6");
    count = number_at(zip64_end + 32, 8);
    entry = number_at(zip64_end + 48, 8);
  }
  if (count == 0) fail_file(path_, "it holds no array");
  // Members that shared their bytes could make a small file unpack without bound.
  uint64_t packed_bytes = 0;
  std::set<std::string> seen;
  while (members_.size() < count) {
    entry = read_member(entry);
    packed_bytes += members_.back().packed.size();
    require(packed_bytes <= file.size());
    if (!seen.insert(members_.back().name).second)
      fail_file(path_, fmt::format("it holds two arrays named '{}'", members_.back().name));
  }
}

void Archive::require(bool is_sound) const {
  if (!is_sound) fail_file(path_, "this .npz file is truncated or damaged");
}

std::string_view Archive::bytes_at(uint64_t offset, uint64_t count) const {
  require(offset <= file_.size() && count <= file_.size() - offset);
  return file_.substr(offset, count);
}

uint64_t Archive::number_at(uint64_t offset, size_t width) const {
  uint64_t value = 0;
  std::memcpy(&value, bytes_at(offset, width).data(), width);
  return value;
}

// Takes an entry of the central directory, and gives the next one.
uint64_t Archive::read_member(uint64_t entry) {
  require(bytes_at(entry, 4) == "PK\1\2");
  std::string_view name = bytes_at(entry + 46, number_at(entry + 28, 2));
  require(name.find('\0') == std::string_view::npos);
  if (!name.ends_with(".npy")) {
    fail_file(path_,
              fmt::format("it holds '{}', which is no array; save arrays with numpy.savez", name));
  }
  const uint64_t method = number_at(entry + 10, 2);
  const bool is_encrypted = (number_at(entry + 8, 2) & 1) != 0;
  if (is_encrypted || (method != kStored && method != kDeflated)) {
    fail_file(path_, fmt::format("'{}' is encrypted, or compressed in another way than "
                                 "numpy.savez_compressed does it",
                                 name));
  }
  uint64_t size = number_at(entry + 24, 4);
  uint64_t packed_size = number_at(entry + 20, 4);
  uint64_t header = number_at(entry + 42, 4);
  uint64_t field = entry + 46 + name.size();
  const uint64_t fields_end = field + number_at(entry + 30, 2);
  while (field < fields_end && number_at(field, 2) != 1) field += 4 + number_at(field + 2, 2);
  for (uint64_t* value : {&size, &packed_size, &header}) {
    if (*value != kInZip64Field) continue;
    require(field < fields_end);
    *value = number_at(field + 4, 8);
    field += 8;
  }
  require(bytes_at(header, 4) == "PK\3\4");
  const std::string_view packed =
      bytes_at(header + 30 + number_at(header + 26, 2) + number_at(header + 28, 2), packed_size);
  require(method == kStored ? size == packed_size : size / kDeflatesBestRatio <= packed_size);
  name.remove_suffix(std::strlen(".npy"));
  members_.push_back({std::string(name), method, number_at(entry + 16, 4), size, packed});
  return fields_end + number_at(entry + 32, 2);
}

std::vector<std::string> Archive::names() const {
  std::vector<std::string> all;
  all.reserve(members_.size());
  for (const Member& member : members_) all.push_back(member.name);
  return all;
}

Array Archive::array(size_t index) const {
  const Member& member = members_[index];
  std::string_view bytes = member.packed;
  std::shared_ptr<char> inflated;
  if (member.method == kDeflated) {
    inflated = map_bytes(member.size + 1);
    if (!inflated) fail_file(path_, fmt::format("'{}' does not fit in memory", member.name));
    require(inflate_into(inflated.get(), member.size, member.packed));
    bytes = {inflated.get(), member.size};
  }
  require(crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()) ==
          member.checksum);
  return Array::parse(bytes, fmt::format("{}[{}]", path_, member.name), inflated);
}

}  // namespace tenon::cli
