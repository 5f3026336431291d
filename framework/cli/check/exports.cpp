// What a library exports and links. Other exports can be bound to another plugin's of the same
// name.
#include <fmt/core.h>
#include <link.h>

#include <cstring>

#include "check/rule.hpp"
#include "own_files.hpp"

namespace tenon::cli::check {
namespace {

class Library {
 public:
  explicit Library(const std::string& path) : bytes_(read_file(path)) {}

  template <typename Item>
  [[nodiscard]] std::vector<Item> read(uint64_t offset, uint64_t bytes) const {
    if (offset > bytes_.size() || bytes > bytes_.size() - offset) throw Finding("it is damaged");
    std::vector<Item> items(bytes / sizeof(Item));
    if (!items.empty()) std::memcpy(items.data(), &bytes_[offset], items.size() * sizeof(Item));
    return items;
  }

  [[nodiscard]] std::string text_at(uint64_t offset) const {
    return offset < bytes_.size() ? bytes_.c_str() + offset : "";
  }

 private:
  std::string bytes_;
};

// Besides the plugin's two, linkers add a few of their own.
bool is_expected(std::string_view name) {
  for (const std::string_view known : {"tenon_plugin_query", "tenon_manifest", "_init", "_fini",
                                       "_end", "_edata", "__bss_start"}) {
    if (name == known) return true;
  }
  return name.empty();
}

}  // namespace

void check_exports(const std::string& path) {
  const Library library(path);
  const auto header = library.read<ElfW(Ehdr)>(0, sizeof(ElfW(Ehdr)))[0];
  const auto sections =
      library.read<ElfW(Shdr)>(header.e_shoff, header.e_shnum * sizeof(ElfW(Shdr)));
  host::Strings extra;
  for (const auto& section : sections) {
    if (section.sh_type != SHT_DYNSYM && section.sh_type != SHT_DYNAMIC) continue;
    const uint64_t names = sections.at(section.sh_link).sh_offset;
    if (section.sh_type == SHT_DYNAMIC) {
      for (const auto& entry : library.read<ElfW(Dyn)>(section.sh_offset, section.sh_size)) {
        if (entry.d_tag == DT_NEEDED &&
            library.text_at(names + entry.d_un.d_val).starts_with("libtenon.so"))
          throw Finding("it links libtenon; a plugin is handed all that it needs");
      }
      continue;
    }
    for (const auto& symbol : library.read<ElfW(Sym)>(section.sh_offset, section.sh_size)) {
      const std::string name = library.text_at(names + symbol.st_name);
      if (symbol.st_shndx != SHN_UNDEF && symbol.st_shndx != SHN_ABS &&
          ELF64_ST_BIND(symbol.st_info) != STB_LOCAL && !is_expected(name)) {
        extra.push_back(name);
      }
    }
  }
  if (extra.empty()) return;
  throw Finding(
      fmt::format("it exports {} more symbols than it should, such as '{}'; build it with "
                  "tenon_add_plugin, or link with the SDK's exports.map",
                  extra.size(), extra[0]));
}

}  // namespace tenon::cli::check
