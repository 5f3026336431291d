#include "report.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "signals.hpp"

namespace tenon::cli {
namespace {

void say(const std::string& text) { std::fwrite(text.data(), 1, text.size(), stderr); }

}  // namespace

void fail_file(const std::string& path, const std::string& cause) {
  throw host::Failure(TENON_BAD_INPUT, fmt::format("{}: error: {}", path, cause));
}

void Report::on_event(const TenonEvent& event) {
  // The process that this one replaced has compiled the same program, and said all this.
  const auto say = [](const std::string& text) {
    static const bool kIsRestarted = std::getenv(TENON_ENV_RESTARTED) != nullptr;
    if (!kIsRestarted) cli::say(text);
  };
  if (std::exchange(shows_progress_, false)) say("\r\33[K");
  switch (event.type) {
    case TENON_EVENT_WARNING:
      // A pass that is tried more than once says the same each time.
      if (std::count(warnings_.begin(), warnings_.end(), event.text) != 0) return;
      return say(warnings_.emplace_back(event.text) + "\n");
    case TENON_EVENT_REMARK:
      if (arguments_.remarks) say(fmt::format("{} [{}]\n", event.text, event.name));
      return;
    case TENON_EVENT_METRIC: return set_metric(event.name, event.value);
    case TENON_EVENT_BEGIN:
      return blame_crashes_on(fmt::format("'{}' of plugin '{}'", event.name, event.text));
    case TENON_EVENT_END:
      timings_.emplace_back(event.name, event.value);
      return blame_crashes_on("tenon");
    case TENON_EVENT_PROGRESS:
      shows_progress_ = isatty(STDERR_FILENO) != 0;
      if (shows_progress_) say(fmt::format("{}: {:.0f}%", event.name, 100 * event.value));
      return;
    case TENON_EVENT_DUMP: return say(fmt::format("# after {}\n{}\n", event.name, event.text));
    case TENON_EVENT_VERIFY:
      (event.value != 0 ? checked_ : not_checked_).emplace_back(event.name);
      return say(event.value != 0
                     ? fmt::format("verify: {}: checked\n", event.name)
                     : fmt::format("verify: {}: not checked: {}\n", event.name, event.text));
    default: return;
  }
}

void Report::add_result(const std::string& key, std::string_view text) {
  if (arguments_.json) {
    results_[key] += text;
  } else {
    std::fwrite(text.data(), 1, text.size(), stdout);
  }
}

void Report::finish(const std::string& error) {
  if (is_follower()) return;
  using Json = nlohmann::json;
  Json object{{"metrics", Json::object()}, {"warnings", warnings_}};
  if (arguments_.timings) {
    for (const auto& [step, milliseconds] : timings_) {
      say(fmt::format("{:10.2f} ms  {}\n", milliseconds, step));
      object["timings"].push_back({{"step", step}, {"ms", milliseconds}});
    }
  }
  if (arguments_.json) {
    for (const auto& [name, value] : metrics_) {
      const bool is_whole = value == std::floor(value) && std::abs(value) < 0x1p62;
      object["metrics"][name] = is_whole ? Json(static_cast<int64_t>(value)) : Json(value);
    }
    for (const auto& [key, text] : results_)
      object[key] =
          key == "plugins" || key == "schema" || key == "rules" ? Json::parse(text) : Json(text);
    if (!checked_.empty() || !not_checked_.empty()) {
      object["verify"] = {{"checked", checked_}, {"not_checked", not_checked_}};
    }
    if (!error.empty()) object["error"] = error;
    std::puts(object.dump(2, ' ', false, Json::error_handler_t::replace).c_str());
  }
  if (error.empty() && (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)) {
    fail_file("standard output", "cannot write it");
  }
}

}  // namespace tenon::cli
