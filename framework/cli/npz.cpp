#include "npz.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <set>

#include "report.hpp"

namespace tenon::cli {
namespace {

constexpr uint64_t kStored = 0;
constexpr uint64_t kDeflatesBestRatio = 1032;
constexpr std::string_view kMemberSuffix = ".npy";

// The bytes may have come from a pipe, so minizip reads them from memory and not by a path.
unzFile open_zip(std::string_view bytes) {
  zlib_filefunc64_def functions;
  fill_fopen64_filefunc(&functions);
  functions.zopen64_file = [](void* /*opaque*/, const void* source, int /*mode*/) -> void* {
    const std::string_view file = *static_cast<const std::string_view*>(source);
    return fmemopen(const_cast<char*>(file.data()), file.size(), "rb");
  };
  return unzOpen2_64(&bytes, &functions);
}

}  // namespace

Archive::Archive(std::string_view file, std::string path)
    : path_(std::move(path)), zip_(open_zip(file), unzClose) {
  if (file.starts_with("PK\5\6")) fail_file(path_, "it holds no array");  // starts with its end
  unz_global_info64 directory{};
  require(unzGetGlobalInfo64(zip_.get(), &directory) == UNZ_OK && directory.number_entry != 0);
  // Members that shared their bytes could make a small file unpack without bound.
  uint64_t unclaimed_bytes = file.size();
  std::set<std::string> seen;
  while (members_.size() < directory.number_entry) {
    require(members_.empty() || unzGoToNextFile(zip_.get()) == UNZ_OK);
    const uint64_t packed_bytes = add_member();
    require(packed_bytes <= unclaimed_bytes);
    unclaimed_bytes -= packed_bytes;
    if (!seen.insert(members_.back().name).second)
      fail_file(path_, fmt::format("it holds two arrays named '{}'", members_.back().name));
  }
}

void Archive::require(bool is_sound) const {
  if (!is_sound) fail_file(path_, "this .npz file is truncated or damaged");
}

uint64_t Archive::add_member() {
  unz_file_info64 info{};
  std::string name(UINT16_MAX, '\0');
  require(unzGetCurrentFileInfo64(zip_.get(), &info, name.data(), name.size(), nullptr, 0, nullptr,
                                  0) == UNZ_OK);
  name.resize(info.size_filename);
  require(name.find('\0') == std::string::npos);
  if (!name.ends_with(kMemberSuffix)) {
    fail_file(path_,
              fmt::format("it holds '{}', which is no array; save arrays with numpy.savez", name));
  }
  const bool is_encrypted = (info.flag & 1) != 0;
  const bool is_stored = info.compression_method == kStored;
  if (is_encrypted || (!is_stored && info.compression_method != Z_DEFLATED)) {
    fail_file(path_, fmt::format("'{}' is encrypted, or compressed in another way than "
                                 "numpy.savez_compressed does it",
                                 name));
  }
  require(info.uncompressed_size / (is_stored ? 1 : kDeflatesBestRatio) <= info.compressed_size);
  Member member{name.substr(0, name.size() - kMemberSuffix.size()), info.uncompressed_size, {}};
  require(unzGetFilePos64(zip_.get(), &member.position) == UNZ_OK);
  members_.push_back(member);
  return info.compressed_size;
}

std::vector<std::string> Archive::names() const {
  std::vector<std::string> all;
  all.reserve(members_.size());
  for (const Member& member : members_) all.push_back(member.name);
  return all;
}

Array Archive::array(size_t index) const {
  constexpr uint64_t kMostBytesAtOnce = uint64_t{1} << 30;
  const Member& member = members_[index];
  const std::shared_ptr<char> bytes = map_bytes(member.size + 1);
  if (!bytes) fail_file(path_, fmt::format("'{}' does not fit in memory", member.name));
  require(unzGoToFilePos64(zip_.get(), &member.position) == UNZ_OK &&
          unzOpenCurrentFile(zip_.get()) == UNZ_OK);
  for (uint64_t done = 0; done < member.size;) {
    const int count = unzReadCurrentFile(zip_.get(), bytes.get() + done,
                                         std::min(member.size - done, kMostBytesAtOnce));
    require(count > 0);
    done += count;
  }
  require(unzCloseCurrentFile(zip_.get()) == UNZ_OK);  // it compares the checksum
  return Array::parse({bytes.get(), member.size}, fmt::format("{}[{}]", path_, member.name), bytes);
}

}  // namespace tenon::cli
