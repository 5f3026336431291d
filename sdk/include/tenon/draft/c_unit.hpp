// What the functions of one C source file share: names, file-scope declarations and messages.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <tenon/kind_services.hpp>
#include <tenon/sdk.hpp>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace tenon::c_printer {

bool is_c_identifier(std::string_view text);

// Any text as letters, digits and single underscores, starting with a letter.
std::string c_word(std::string_view text);

// Any bytes as a string literal.
std::string c_string(std::string_view bytes);

// Any text made safe to stand inside a comment.
std::string c_comment(std::string_view text);

// Hands out identifiers that differ from each other, and from all that C and its headers define.
class CNames {
 public:
  // Names that `outer` has handed out by then are avoided too.
  explicit CNames(const CNames* outer = nullptr) : outer_(outer) {}

  void reserve(std::string_view name) { taken_.emplace(name); }
  std::string fresh(std::string_view hint);
  [[nodiscard]] bool is_taken(const std::string& name) const;

 private:
  std::string numbered(std::pair<const std::string, int>& counter);

  const CNames* outer_;
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, int> suffixes_;
};

class CUnit {
 public:
  // Emitters are sought for `isa`, then for `language`. Without `vector_bytes` the code is plain C.
  CUnit(Node module, std::string isa, std::string language, int vector_bytes);

  [[nodiscard]] std::string_view isa() const { return isa_; }
  [[nodiscard]] int vector_bytes() const { return vector_bytes_; }
  CNames& names() { return names_; }

  // `header` has its brackets or quotes.
  void include(std::string_view header);

  // Adds file-scope text once for each key. What `define` declares meanwhile goes before it.
  void declare(const std::string& key, const std::function<std::string()>& define);

  // The stem with a number that is the same for equal keys.
  std::string numbered(std::string_view stem, const std::string& key);

  // Declares a C function, or includes the standard header that does.
  void declare_extern(const std::string& name, const std::string& prototype);

  // The code, from 1 up, of a failure at run time.
  int failure(TenonLocation where, std::string_view message);

  const std::vector<Service<TenonEmitter>>& emitters(TenonKind kind);

  [[nodiscard]] const std::vector<std::string>& includes() const { return includes_; }
  [[nodiscard]] const std::string& declarations() const { return declarations_; }
  [[nodiscard]] const std::vector<std::string>& failures() const { return failures_; }

 private:
  std::string isa_;
  std::string language_;
  int vector_bytes_;
  CNames names_;
  std::vector<std::string> includes_;
  std::unordered_set<std::string> declared_;
  std::unordered_map<std::string, std::string> externs_;
  std::unordered_map<std::string, size_t> numbers_;
  std::string declarations_;
  std::vector<std::string> failures_;
  std::unordered_map<TenonKind, std::vector<Service<TenonEmitter>>> emitters_;
};

}  // namespace tenon::c_printer
