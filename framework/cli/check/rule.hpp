// What the parts of `tenon check` share. Each rule runs in a child process.
#pragma once

#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <tenon/draft/interrupts.hpp>
#include <tenon/host.hpp>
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
  host::Strings programs;
  std::vector<Sample> samples;

  // With the plugin, and with the check's own kinds and device.
  [[nodiscard]] host::Context context(host::detail::Listener on_event = {}) const;
};

struct Part {
  std::string section;  // of the manifest
  std::string name;
  host::Strings requirements;
  host::Strings settings;  // one for each value of each option that has few
  std::string extension;
};

// Gives text that must be the same each time if `must_repeat`.
struct Rule {
  std::string name;
  std::function<std::string()> work;
  bool must_repeat = false;
};

std::vector<Rule> rules_for(const Subject& subject, const Part& part);
std::vector<Rule> allocator_rules(const Subject& subject, const Part& part);

void check_exports(const std::string& path);

// TVMScript, by file name. One uses kinds that are spelt with `kStrangePrefix`.
const std::map<std::string, std::string>& built_in_programs();
constexpr std::string_view kStrangePrefix = "T.conformance.";

// Those kinds, and the device "conformance", whose raw memory keeps this account.
void add_fixtures(const host::Context& context);

// As a plugin is handed it.
const TenonHost* kernel_table();

struct RawAccount {
  uint64_t limit = UINT64_MAX;
  uint64_t bytes = 0;
  uint64_t bad_releases = 0;
};

RawAccount& raw_account();
bool lies_in_raw_memory(const void* data, uint64_t bytes);

}  // namespace tenon::cli::check
