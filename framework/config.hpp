// A TOML document as a plain tree that remembers where each part was written. Manifests and
// pipelines are both read through it, so both report mistakes in the same way.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "failure.hpp"

namespace tenon::kernel {

struct Config {
  // kTyped is text from a command line, which takes the type that is expected of it.
  enum class Type { kBool, kInt, kFloat, kString, kArray, kTable, kTyped };

  Type type = Type::kTable;
  std::string key;  // in its table
  Place key_place;
  Place place;
  int64_t integer = 0;
  double real = 0;
  std::string text;
  std::vector<Config> items;  // of an array or a table

  static Config parse(std::string_view toml, const std::string& file);
  static Config typed(std::string key, std::string text, const Place& place);

  // Each of these fails if the value has another type.
  [[nodiscard]] bool as_bool() const;
  [[nodiscard]] int64_t as_int() const;
  [[nodiscard]] double as_float() const;
  [[nodiscard]] int64_t as_size() const;  // bytes: 65536, "0x10000", "64 KiB", "64k"
  [[nodiscard]] const std::string& as_string() const;
  [[nodiscard]] std::string as_path() const;  // absolute; written relative to the file
  [[nodiscard]] std::vector<Config> as_array() const;
  [[nodiscard]] const std::vector<Config>& as_table() const;

  // Entries of a table. What is absent is null or empty.
  [[nodiscard]] const Config* find(std::string_view name) const;
  [[nodiscard]] const Config& require(std::string_view name) const;
  [[nodiscard]] std::string string_at(std::string_view name) const;
  [[nodiscard]] Names strings_at(std::string_view name) const;
  [[nodiscard]] const std::vector<Config>& table_at(std::string_view name) const;

  // Fails at the first key that is not one of these.
  void allow_only(const Names& keys) const;

 private:
  [[noreturn]] void fail_type(std::string_view expected) const;
};

}  // namespace tenon::kernel
