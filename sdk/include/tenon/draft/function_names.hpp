// Names for the functions that a pass adds to a module.
//
//   FunctionNames names(module);
//   names.fresh("copy");  // "copy", and the next time "copy_1"
#pragma once

#include <string>
#include <tenon/node.hpp>
#include <unordered_map>
#include <unordered_set>

namespace tenon {

class FunctionNames {
 public:
  explicit FunctionNames(Node module) {
    for (const Node function : module) taken_.emplace(function.text());
  }

  // The stem, or the stem and a number: a name that is not in the module, and was not given before.
  std::string fresh(const std::string& stem) {
    std::string name = stem;
    while (!taken_.insert(name).second) name = stem + "_" + std::to_string(++last_number_[stem]);
    return name;
  }

 private:
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, size_t> last_number_;  // so that no number is tried twice
};

}  // namespace tenon
