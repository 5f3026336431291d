// `tenon check`: reads the manifest, prepares the samples, and runs each rule.
#include <fmt/core.h>
#include <tenon/kind_services.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "check/rule.hpp"
#include "commands.hpp"

namespace tenon::cli::check {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using Result = Verdict::Result;

Json table_at(const Json& object, const std::string& key) {
  return object.value(key, Json::object());
}

bool has_type(const Json& value, const std::string& type) {
  if (type == "bool") return value.is_boolean();
  if (type == "int") return value.is_number_integer();
  if (type == "float") return value.is_number();
  if (type == "size") return value.is_number_integer() || value.is_string();
  return type == "strings" || type == "paths" ? value.is_array() : value.is_string();
}

Part read_part(const std::string& section, const std::string& name, const Json& row) {
  const host::Strings extensions = row.value("extensions", host::Strings());
  Part part{section,
            name,
            row.value("requires", host::Strings()),
            {},
            extensions.empty() ? "" : extensions[0]};
  const Json options = table_at(row, "options");
  for (const auto& [key, option] : options.items()) {
    const Json choices = option.value("choices", Json::array());
    const Json fallback = option.value("default", Json());
    const bool is_choice = choices.empty() || !fallback.is_string() ||
                           std::count(choices.begin(), choices.end(), fallback) != 0;
    if (!fallback.is_null() && (!has_type(fallback, option["type"]) || !is_choice)) {
      throw Finding(fmt::format("the default of the option '{}' of '{}' is not one of its values",
                                key, name));
    }
    for (const Json& choice : choices)
      part.settings.push_back(fmt::format("{}.{}={}", name, key, choice.get<std::string>()));
    if (option["type"] == "bool")
      part.settings.push_back(fmt::format("{}.{}={}", name, key, fallback != true));
  }
  return part;
}

class Checker {
 public:
  Checker(const Arguments& arguments, Report& report) : arguments_(arguments), report_(report) {
    subject_.path = fs::absolute(arguments.plugin_name);
    subject_.plugin_paths = arguments.plugin_paths;
    subject_.plugin_paths.push_back(subject_.path);
    subject_.pipeline = arguments.compile.pipeline;
    subject_.has_own_programs = !arguments.programs.empty();
    subject_.folder = fs::temp_directory_path() / "tenon-check-XXXXXX";
    if (mkdtemp(subject_.folder.data()) == nullptr)
      fail_file(subject_.folder, "cannot make this folder");
    setenv("TMPDIR", subject_.folder.c_str(), 1);  // for children that are killed
  }
  Checker(const Checker&) = delete;
  Checker& operator=(const Checker&) = delete;
  ~Checker() {
    std::error_code ignored;
    fs::remove_all(subject_.folder, ignored);
  }

  void run() {
    const auto has_exports = [&] {
      check_tables(subject_, plugin_);
      check_exports(subject_.path);
      return std::string();
    };
    for (const auto& [name, text] : built_in_programs())
      write_all({{subject_.programs.emplace_back(subject_.folder + "/" + name), text}});
    subject_.programs.insert(subject_.programs.end(), arguments_.programs.begin(),
                             arguments_.programs.end());
    if (record("manifest", read_manifest()) && record("exports", apply({"", has_exports}))) {
      if (plugin_.contains("pass")) write_samples();
      for (const Part& part : parts_) {
        for (const Rule& rule : rules_for(subject_, part)) {
          const Verdict verdict = apply(rule);
          record(fmt::format("{} {}: {}", part.section, part.name, rule.name), verdict);
          if (verdict.result == Result::kDied) break;
        }
      }
    }
    if (arguments_.json)
      report_.add_result("rules", rules_.dump(-1, ' ', false, Json::error_handler_t::replace));
    report_.set_metric("check.findings", static_cast<double>(findings_.size()));
    if (findings_.empty()) return;
    std::string message = fmt::format("the plugin '{}' breaks the rules:",
                                      plugin_.value("name", arguments_.plugin_name));
    for (const std::string& finding : findings_) message += "\n  " + finding;
    fail_file(arguments_.plugin_name, message);
  }

 private:
  // This runs none of the plugin's code.
  Verdict read_manifest() {
    try {
      for (const Json& plugin : Json::parse(subject_.context().describe())) {
        std::error_code hosted;
        if (fs::equivalent(plugin["path"].get<std::string>(), subject_.path, hosted))
          plugin_ = plugin;
        passes_.update(table_at(plugin, "pass"));
        const Json generators = table_at(plugin, "codegen");
        for (const auto& generator : generators.items())
          subject_.generators.push_back(generator.key());
        const Json devices = table_at(plugin, "device");
        for (const auto& [name, device] : devices.items()) {
          if (device.value("checks", false)) subject_.reference_device = name;
        }
      }
      if (plugin_.empty()) throw Finding("it has no manifest; embed one with TENON_MANIFEST");
      for (const auto& [section, interface] : kSections) {
        const Json rows = table_at(plugin_, section);
        for (const auto& [name, row] : rows.items())
          parts_.push_back(read_part(section, name, row));
      }
      for (const auto& [interface, name] : components_of(plugin_)) {
        if (interface == TENON_EMITTER) parts_.push_back({"emitter", name, {}, {}, {}});
      }
      check_declarations(subject_, plugin_);
    } catch (const std::exception& finding) {
      return {Result::kFailed, finding.what()};
    }
    return {};
  }

  // Each program as it is after each step that changes it, as far as the pipeline gets.
  [[nodiscard]] std::string stages_of(const std::string& program) const {
    Json stages = Json::array();
    const auto keep = [&](const TenonEvent& event) {
      if (event.type == TENON_EVENT_DUMP) stages.push_back({event.name, event.text});
    };
    try {
      static_cast<void>(subject_.context(keep).compile(
          {.input = program, .pipeline = subject_.pipeline, .dump_after = {"all"}}));
    } catch (const host::Failure&) {  // NOLINT(bugprone-empty-catch): the rules will find out why.
    }
    return stages.dump(-1, ' ', false, Json::error_handler_t::replace);
  }

  void write_samples() {
    for (const std::string& program : subject_.programs) {
      const std::string name = fs::path(program).filename();
      subject_.samples.push_back({name, program, {}});
      const Verdict dumped =
          in_child([&] { return stages_of(program); }, arguments_.time_limit, held_);
      const Json stages =
          dumped.result == Result::kPassed ? Json::parse(dumped.text) : Json::array();
      for (size_t at = 1; at < stages.size(); ++at) {
        const std::string step = stages[at][0];
        if (stages[at][1] != stages[at - 1][1]) {
          const std::string path =
              fmt::format("{}/stage{}.py", subject_.folder, subject_.samples.size());
          write_all({{path, stages[at][1]}});
          subject_.samples.push_back({fmt::format("{} after {}", name, step), path,
                                      subject_.samples.back().properties, at + 1 == stages.size()});
        }
        for (const std::string& word : table_at(passes_, step).value("provides", host::Strings()))
          subject_.samples.back().properties.push_back(word);
      }
    }
  }

  [[nodiscard]] Verdict apply(const Rule& rule) const {
    Verdict verdict = in_child(rule.work, arguments_.time_limit, held_);
    if (verdict.result != Result::kPassed || !rule.must_repeat) return verdict;
    if (in_child(rule.work, arguments_.time_limit, held_).text != verdict.text)
      return {Result::kFailed, "another process gave other bytes"};
    return {};
  }

  bool record(const std::string& rule, const Verdict& verdict) {
    const bool is_broken = verdict.result == Result::kFailed || verdict.result == Result::kDied;
    const char* const word = is_broken                           ? "FAILED"
                             : verdict.result == Result::kPassed ? "passed"
                                                                 : "not checked";
    rules_.push_back(
        {{"rule", rule}, {"result", is_broken ? "failed" : word}, {"text", verdict.text}});
    if (is_broken) findings_.push_back(fmt::format("{}: {}", rule, verdict.text));
    const std::string reason = verdict.text.substr(0, verdict.text.find('\n'));
    if (!arguments_.json)
      report_.add_result(
          "", fmt::format("{:<12}{}{}{}\n", word, rule, reason.empty() ? "" : ": ", reason));
    return !is_broken;
  }

  HeldInterrupts held_;  // until the folder is gone
  const Arguments& arguments_;
  Report& report_;
  Subject subject_;
  Json plugin_ = Json::object();
  Json passes_ = Json::object();  // of all plugins
  std::vector<Part> parts_;
  Json rules_ = Json::array();
  host::Strings findings_;
};

}  // namespace

std::string Subject::advice() const {
  if (has_own_programs) return pipeline.empty() ? " (try -p)" : "";
  return pipeline.empty() ? " (try --program or -p)" : " (try --program)";
}

host::Context Subject::context(host::detail::Listener on_event) const {
  host::Context made(plugin_paths, std::move(on_event));
  add_fixtures(made);
  return made;
}

}  // namespace tenon::cli::check

void tenon::cli::check_plugin(const Arguments& arguments, Report& report) {
  host::Strings files = arguments.programs;
  files.push_back(arguments.plugin_name);
  for (const std::string& path : files) {
    std::error_code missing;
    if (!std::filesystem::is_regular_file(path, missing)) fail_file(path, "there is no such file");
  }
  check::Checker(arguments, report).run();
}
