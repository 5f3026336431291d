// The man page and shell completion, written from the command line's own definition.
#pragma once

#include <string>
#include <vector>

namespace tenon::cli {

struct OptionHelp {
  std::vector<std::string> names;  // none for a positional argument
  std::string value;               // a placeholder, or choices as "a|b"; empty for a flag
  std::string text;
};

struct CommandHelp {
  std::string name;
  std::string text;
  std::vector<OptionHelp> options;
};

std::string man_page(const std::string& summary, const std::vector<CommandHelp>& commands);
std::string bash_completion(const std::vector<CommandHelp>& commands);

}  // namespace tenon::cli
