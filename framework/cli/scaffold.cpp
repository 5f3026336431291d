// `tenon new`: copies a language's and a kind's templates, and fills in the name.
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <tenon/draft/interrupts.hpp>

#include "commands.hpp"

namespace tenon::cli {
namespace {

namespace fs = std::filesystem;

void require_good_name(const std::string& name, const host::Context& context) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_';
  };
  if (name.empty() || std::isalpha(static_cast<unsigned char>(name[0])) == 0 ||
      !std::all_of(name.begin(), name.end(), is_plain)) {
    throw host::Failure(TENON_BAD_USAGE,
                        "error: a name is a letter, then letters, digits, '-' and '_'");
  }
  if (fs::exists(fs::symlink_status(name))) fail_file(name, "it already exists");
  try {
    static_cast<void>(context.describe(name));
  } catch (const host::Failure&) {
    return;
  }
  fail_file(name, "a plugin already uses this name; see `tenon plugins " + name + "`");
}

void replace_all(std::string& text, const std::string& word, const std::string& value) {
  for (size_t at = text.find(word); at != std::string::npos;
       at = text.find(word, at + value.size()))
    text.replace(at, word.size(), value);
}

// By their paths in the new folder. Templates for one path are joined.
std::map<std::string, std::string> files_for(const Arguments& arguments) {
  const fs::path binary = fs::read_symlink("/proc/self/exe");
  const fs::path prefix = binary.parent_path().parent_path();
  const fs::path templates = prefix / "share/tenon/templates";
  const bool is_rust = arguments.language == "rust";
  const std::string extension = is_rust ? ".rs" : "." + arguments.language;
  std::map<std::string, std::string> files;
  const std::string source = "plugin" + extension;
  files[is_rust ? "src/lib.rs" : source] = read_file(templates / arguments.kind / source);
  for (const fs::path& folder :
       {templates / "all", templates / (is_rust ? "cargo" : "cmake"), templates / arguments.kind}) {
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
      std::string path = entry.path().lexically_relative(folder);
      replace_all(path, "PLUGIN_NAME", arguments.plugin_name);
      replace_all(path, "gitignore", ".gitignore");
      replace_all(path, ".part", "");
      if (entry.is_regular_file() && !path.starts_with("plugin."))
        files[path] += read_file(entry.path());
    }
  }
  std::string lower_name = arguments.plugin_name;
  for (char& letter : lower_name) letter = static_cast<char>(std::tolower(letter));
  std::string identifier = arguments.plugin_name;
  replace_all(identifier, "-", "_");
  // In CMake's and Rust's quoted strings.
  std::string quoted_prefix = prefix;
  for (const std::string special : {"\\", "\""})
    replace_all(quoted_prefix, special, "\\" + special);
  const std::pair<std::string, std::string> words[] = {
      {"PLUGIN_KIND", arguments.kind},
      {"PLUGIN_SOURCES",
       (files.contains("manifest.toml") ? "MANIFEST manifest.toml " : "") + source},
      {"PLUGIN_IDENTIFIER", identifier},
      {"PLUGIN_LANGUAGE", arguments.language == "c" ? "C" : "CXX"},
      {"PLUGIN_FOLDERS", is_rust ? R"(target/debug", "target/release)" : "build"},
      {"PLUGIN_LOWER_NAME", lower_name},
      {"PLUGIN_NAME", arguments.plugin_name},
      {"TENON_PREFIX", quoted_prefix}};
  for (auto& [path, text] : files) {
    for (const auto& [word, value] : words) replace_all(text, word, value);
  }
  return files;
}

}  // namespace

void make_plugin(const Arguments& arguments, const host::Context& context, Report& report) {
  const std::string& name = arguments.plugin_name;
  require_good_name(name, context);
  const HeldInterrupts held;
  const fs::path staging = fmt::format(".tenon-{}-{}", name, getpid());
  try {
    std::vector<std::pair<std::string, std::string>> files;
    for (const auto& [path, text] : files_for(arguments)) {
      fs::create_directories((staging / path).parent_path());
      files.emplace_back(staging / path, text);
    }
    write_all(files);
    fs::rename(staging, name);
  } catch (const std::runtime_error& error) {
    std::error_code ignored;
    fs::remove_all(staging, ignored);
    fail_file(name, fmt::format("cannot make it: {}", error.what()));
  }
  report.add_result(
      "next", fmt::format("Made {0}. To build and test it:\n  cd {0} && {1}\n", name,
                          arguments.language == "rust"
                              ? "cargo test"
                              : "cmake -B build && cmake --build build && ctest --test-dir build"));
}

}  // namespace tenon::cli
