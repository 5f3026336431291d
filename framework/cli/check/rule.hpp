// What the parts of `tenon check` share. Each rule runs in a child process.
#pragma once

#include <tenon/codegen.h>
#include <tenon/device.h>
#include <tenon/importer.h>
#include <tenon/pass.h>

#include <functional>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <stdexcept>
#include <string>
#include <tenon/draft/interrupts.hpp>
#include <tenon/host.hpp>
#include <tenon/node.hpp>
#include <vector>

namespace tenon::cli::check {

// A rule throws this when it is broken.
struct Finding : std::runtime_error {
  using runtime_error::runtime_error;
};

// And this when it found nothing to try the plugin on.
struct NotChecked : std::runtime_error {
  using runtime_error::runtime_error;
};

struct Verdict {
  enum class Result : char { kPassed = 'p', kNotChecked = 'n', kFailed = 'f', kDied = 'd' };

  Result result = Result::kPassed;
  std::string text;
};

// The text is what `work` gave or threw, or how it died.
Verdict in_child(const std::function<std::string()>& work, int seconds, const HeldInterrupts& held);

// A program as the pipeline has it at some point.
struct Sample {
  std::string title;
  std::string path;
  host::Strings properties;  // that the steps so far provide
  bool is_last = false;
};

struct Subject {
  std::string path;  // of the library
  host::Strings plugin_paths;
  std::string pipeline;
  std::string folder;  // for files
  std::string reference_device;
  host::Strings generators;  // the names of all code generators
  host::Strings programs;
  bool has_own_programs = false;  // as well as the built-in ones
  std::vector<Sample> samples;

  // For a rule that had nothing to work on: the flags that could help, and were not given.
  [[nodiscard]] std::string advice() const;

  // With the plugin, and with the check's own kinds and device.
  [[nodiscard]] host::Context context(host::detail::Listener on_event = {}) const;
};

struct Part {
  std::string section;  // of the manifest, or "emitter"
  std::string name;
  host::Strings requirements;
  host::Strings settings;  // one for each value of each option that has few
  std::string extension;
};

// Gives a note for the user or, if `must_repeat`, text that must be the same each time.
struct Rule {
  std::string name;
  std::function<std::string()> work;
  bool must_repeat = false;
};

// The manifest's sections that are named after no interface, each with its interface.
constexpr std::pair<const char*, const char*> kSections[] = {{"pass", TENON_PASS},
                                                             {"codegen", TENON_CODEGEN},
                                                             {"importer", TENON_IMPORTER},
                                                             {"device", TENON_DEVICE},
                                                             {"allocator", TENON_ALLOCATOR}};

std::vector<Rule> rules_for(const Subject& subject, const Part& part);
std::vector<Rule> allocator_rules(const Subject& subject, const Part& part);
Rule emitter_rule(const Subject& subject, const Part& part);

// `compile` verifies a program, and tells the listener. Throws a Finding if a result changes. Gives
// why the last stage could not be compared with an earlier one, or nothing if it was.
std::string obstacle_to_verifying(
    const std::function<void(const host::detail::Listener&)>& compile);

// Each component that a manifest declares, as its interface and name.
std::vector<std::pair<std::string, std::string>> components_of(const nlohmann::json& plugin);

// Its `needs` are met, and its infos are well formed. This runs none of the plugin's code.
void check_declarations(const Subject& subject, const nlohmann::json& plugin);

void check_tables(const Subject& subject, const nlohmann::json& plugin);
void check_exports(const std::string& path);

// A module that uses a kind on made-up operands of this dtype; none if there is no making them up.
Node program_using(TenonKind kind, DType dtype);

// TVMScript, by file name. One uses kinds that are spelt with `kStrangePrefix`.
const std::map<std::string, std::string>& built_in_programs();
constexpr std::string_view kStrangePrefix = "T.conformance.";

// Those kinds, and the device "conformance", whose raw memory keeps this account.
void add_fixtures(const host::Context& context);

// Adds the pass `kWorkPass`, which calls `work`. A process has one such work at a time.
void add_work(const host::Context& context, std::function<Node(Node)> work);
constexpr const char* kWorkPass = "conformance-work";

struct RawAccount {
  uint64_t limit = UINT64_MAX;
  uint64_t bytes = 0;
  uint64_t bad_releases = 0;
};

RawAccount& raw_account();
bool lies_in_raw_memory(const void* data, uint64_t bytes);

}  // namespace tenon::cli::check
