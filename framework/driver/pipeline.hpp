// A pipeline as its files and the command line word it. docs/pipelines.md has the format.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "config.hpp"

namespace tenon::kernel {

// An option's value. Of several for one option, the one with the highest rank counts.
struct Setting {
  std::string target;  // a step, a component, or a section such as "import"
  Config value;        // its key is the option's name
  int rank = 0;
};

// The choice of a component. An empty name leaves it open.
struct Use {
  std::string name;
  std::string alias;  // a step's own name, or the section
  Place place;
  std::vector<Setting> options;
};

struct Step : Use {
  std::string if_present;  // a namespace of kinds
  std::string runs_on;     // the device that the module needs once this step has run
};

struct Pipeline {
  Names plugin_paths;
  Use importer{"", "import", {}, {}};
  std::vector<Step> steps;
  Use codegen{"", "codegen", {}, {}};
  Use device{"", "run", {}, {}};
  Use allocator{"", "run", {}, {}};
  Use checker{"", "verify", {}, {}};
  double tolerance = 1e-4;
  std::map<std::string, Use, std::less<>> services;
  std::map<std::string, Config> infos;
  std::vector<Setting> settings;
  int last_rank = 0;

  // From a file, or from NAME.toml in one of the folders.
  static Pipeline load(const std::string& file_or_name, const Names& folders);

  // Applies "TARGET.OPTION=VALUE".
  void set(const std::string& argument);
  void set(const std::string& path, Config value);
};

}  // namespace tenon::kernel
