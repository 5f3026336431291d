#include "loader/elf.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <system_error>
#include <vector>

#include "failure.hpp"

// The linker's name for this library's own ELF header.
extern "C" const ElfW(Ehdr) __ehdr_start;

namespace tenon::kernel {
namespace {

class LibraryFile {
 public:
  explicit LibraryFile(const std::string& path)
      : path_(path), descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    struct stat status{};
    if (descriptor_ < 0) refuse(std::generic_category().message(errno));
    if (fstat(descriptor_, &status) == 0) size_ = status.st_size;
  }
  LibraryFile(const LibraryFile&) = delete;
  LibraryFile& operator=(const LibraryFile&) = delete;
  ~LibraryFile() { close(descriptor_); }

  [[noreturn]] void refuse(std::string_view reason) const {
    fail({path_}, fmt::format("this file in a plugin folder cannot be loaded: {}", reason));
  }

  [[nodiscard]] uint64_t size() const { return size_; }

  void require_range(uint64_t offset, uint64_t bytes) const {
    if (offset <= size_ && bytes <= size_ - offset) return;
    refuse(fmt::format("it is truncated or damaged (it has {} bytes, and refers to more)", size_));
  }

  template <typename Item>
  [[nodiscard]] std::vector<Item> read(uint64_t offset, uint64_t count) const {
    require_range(offset, count * sizeof(Item));
    std::vector<Item> items(count);
    const uint64_t bytes = count * sizeof(Item);
    // Headers and names lie close together, so one read serves several.
    constexpr uint64_t kAround = 2048;
    if (offset < start_ || offset + bytes > start_ + window_.size()) {
      start_ = offset - std::min(offset, kAround);
      window_.resize(std::min(size_, offset + bytes + kAround) - start_);
      if (pread(descriptor_, window_.data(), window_.size(), static_cast<off_t>(start_)) !=
          std::ssize(window_))
        refuse("it cannot be read");
    }
    if (bytes != 0) std::memcpy(items.data(), &window_[offset - start_], bytes);
    return items;
  }

  [[nodiscard]] std::string text_of(const ElfW(Shdr) & section) const {
    const std::vector<char> bytes = read<char>(section.sh_offset, section.sh_size);
    return {bytes.begin(), bytes.end()};
  }

 private:
  std::string path_;
  int descriptor_;
  uint64_t size_ = 0;
  mutable uint64_t start_ = 0;
  mutable std::string window_;
};

}  // namespace

std::optional<std::string> read_embedded_manifest(const std::string& path) {
  const LibraryFile file(path);
  if (file.size() < SELFMAG ||
      std::memcmp(file.read<char>(0, SELFMAG).data(), ELFMAG, SELFMAG) != 0) {
    file.refuse("it is not an ELF shared library");
  }
  const ElfW(Ehdr) header = file.read<ElfW(Ehdr)>(0, 1)[0];
  if (header.e_type != ET_DYN) file.refuse("it is not a shared library");
  if (header.e_ident[EI_CLASS] != __ehdr_start.e_ident[EI_CLASS] ||
      header.e_machine != __ehdr_start.e_machine) {
    file.refuse("it was built for another kind of processor");
  }
  for (const auto& segment : file.read<ElfW(Phdr)>(header.e_phoff, header.e_phnum)) {
    file.require_range(segment.p_offset, segment.p_filesz);
  }
  const auto sections = file.read<ElfW(Shdr)>(header.e_shoff, header.e_shnum);
  if (header.e_shstrndx >= sections.size()) return std::nullopt;
  const std::string names = file.text_of(sections[header.e_shstrndx]);
  for (const auto& section : sections) {
    if (section.sh_name >= names.size()) continue;
    if (std::strcmp(names.c_str() + section.sh_name, ".tenon.manifest") != 0) continue;
    const std::string text = file.text_of(section);
    return text.substr(0, text.find('\0'));
  }
  return std::nullopt;
}

}  // namespace tenon::kernel
