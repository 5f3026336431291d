#include "manual.hpp"

#include <fmt/core.h>
#include <tenon/host.h>

#include <algorithm>

namespace tenon::cli {
namespace {

constexpr const char* kManEnd = R"(.SH ENVIRONMENT
.TP
.B TENON_PLUGIN_PATH
Folders of plugins and pipelines, separated by colons.
.TP
.B TENON_CACHE
Where compiled programs are kept.
.SH EXIT STATUS
0 if all went well; 1 for bad input, a program that does not fit, or a failed check;
2 for bad usage; 3 for a fault in tenon or in the plugin that the message names.
.SH SEE ALSO
The guides in
.IR share/doc/tenon .
)";

constexpr const char* kCompletion =
    R"sh(# Completion of tenon's commands, flags, pipelines and passes.
_tenon() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD - 1]}} words=
  case ${{COMP_WORDS[1]}}/$previous/$word in
{}    */-p/* | */--pipeline/*)
      words=$(basename -a -s .toml "$(dirname "$("$1" plugins --json | sed -n 's/^ *"path": "\(.*\)",\?$/\1/p' | tail -n 1)")"/*.toml) ;;
    */--pass/* | */--dump-after/*) words=$("$1" plugins | sed -n 's/^  pass://p') ;;
  esac
  ((COMP_CWORD > 1)) || words='{}--help --version'
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}}
complete -o default -F _tenon tenon
)sh";

std::string roff(const std::string& text) {
  std::string escaped;
  for (const char letter : text) escaped += letter == '-' ? "\\-" : std::string(1, letter);
  return escaped;
}

}  // namespace

std::string man_page(const std::string& summary, const std::vector<CommandHelp>& commands) {
  std::string page = fmt::format(
      ".TH TENON 1 \"\" \"tenon {}\"\n.SH NAME\ntenon \\- {}\n.SH SYNOPSIS\n.B tenon\n"
      ".I COMMAND\n.RI [ OPTION ...]\n.SH COMMANDS\n",
      tenon_version(), summary);
  for (const CommandHelp& command : commands) {
    page += fmt::format(".SS tenon {}\n{}.\n", command.name, command.text);
    for (const OptionHelp& option : command.options) {
      std::string names;
      for (const std::string& name : option.names) names += (names.empty() ? "" : ", ") + name;
      page += fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}.\n", roff(names), option.value,
                          roff(option.text));
    }
  }
  return page + kManEnd;
}

std::string bash_completion(const std::vector<CommandHelp>& commands) {
  std::string cases;
  std::string names;
  for (const CommandHelp& command : commands) {
    std::string flags;
    for (const OptionHelp& option : command.options) {
      for (const std::string& name : option.names) flags += name + " ";
      std::string choices = option.value;
      std::replace(choices.begin(), choices.end(), '|', ' ');
      if (choices != option.value)
        cases +=
            fmt::format("    {}/{}/*) words='{}' ;;\n", command.name, option.names[0], choices);
    }
    cases += fmt::format("    {}/*/-*) words='{}' ;;\n", command.name, flags);
    names += command.name + " ";
  }
  return fmt::format(kCompletion, cases, names);
}

}  // namespace tenon::cli
