// The arguments of one call, taken one parameter at a time as Python would match them.
#pragma once

#include <string_view>
#include <vector>

#include "tvmscript/read/value.hpp"

namespace tenon::tvmscript {

// What the statement around a call does with its result.
struct Want {
  const Expr* target = nullptr;
  Node type{};  // the target's annotation

  // The name of the target, or of one of several.
  [[nodiscard]] std::string_view name(size_t index = 0) const;
};

struct Keyword {
  std::string_view name;
  Value value;
  TenonLocation where{};
  bool is_quoted = false;  // from **{...}: an attribute, whatever its name
  bool is_taken = false;
};

class Arguments {
 public:
  std::string_view callee;
  Want want;
  Values positional;
  std::vector<Keyword> keywords;

  // The next positional argument, else this keyword.
  Value required(std::string_view name);
  Value optional(std::string_view name);

  Value keyword(std::string_view name);

  // All the positional arguments that are left.
  Values rest();

  [[nodiscard]] size_t remaining() const { return positional.size() - next_; }
  [[nodiscard]] const Value& upcoming() const { return positional[next_]; }

  // Refuses whatever was not taken.
  void finish();

 private:
  size_t next_ = 0;
  std::vector<std::string_view> asked_;
};

}  // namespace tenon::tvmscript
