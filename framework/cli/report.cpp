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

// The process that this one replaced has compiled the same program, and said all about that.
void say_once(const std::string& text) {
  static const bool kIsRestarted = std::getenv(TENON_ENV_RESTARTED) != nullptr;
  if (!kIsRestarted) say(text);
}

}  // namespace

void fail_file(const std::string& path, const std::string& cause) {
  throw host::Failure(TENON_BAD_INPUT, fmt::format("{}: error: {}", path, cause));
}

void Report::on_event(const TenonEvent& event) {
  // A device reports figures for each call, which would keep wiping the line.
  if (event.type != TENON_EVENT_METRIC) show_progress("");
  switch (event.type) {
    case TENON_EVENT_WARNING: return add_warning(event.text);
    case TENON_EVENT_REMARK:
      if (arguments_.remarks) say_once(fmt::format("{} [{}]\n", event.text, event.name));
      return;
    case TENON_EVENT_METRIC:
      if (!profile_.add(event.name, event.value)) set_metric(event.name, event.value);
      return;
    case TENON_EVENT_BEGIN:
      return blame_crashes_on(fmt::format("'{}' of plugin '{}'", event.name, event.text));
    case TENON_EVENT_END:
      timings_.emplace_back(event.name, event.value);
      return blame_crashes_on("tenon");
    case TENON_EVENT_PROGRESS:
      return show_progress(fmt::format("{}: {:.0f}%", event.name, 100 * event.value));
    case TENON_EVENT_DUMP: return say_once(fmt::format("# after {}\n{}\n", event.name, event.text));
    case TENON_EVENT_VERIFY:
      (event.value != 0 ? checked_ : not_checked_).emplace_back(event.name);
      return say_once(event.value != 0
                          ? fmt::format("verify: {}: checked\n", event.name)
                          : fmt::format("verify: {}: not checked: {}\n", event.name, event.text));
    default: return;
  }
}

// A pass that is tried more than once says the same each time.
void Report::add_warning(const std::string& text) {
  if (std::count(warnings_.begin(), warnings_.end(), text) == 0)
    say_once(warnings_.emplace_back(text) + "\n");
}

void Report::remark(const std::string& path, const std::string& text) {
  say_once(fmt::format("{}: remark: {}\n", path, text));
}

void Report::warn(const std::string& path, const std::string& text) {
  add_warning(fmt::format("{}: warning: {}", path, text));
}

void Report::show_progress(const std::string& text) {
  if (std::exchange(shows_progress_, false)) say("\r\33[K");
  shows_progress_ = !text.empty() && !is_follower() && isatty(STDERR_FILENO) != 0;
  if (shows_progress_) say(text);
}

void Report::add_result(const std::string& key, std::string_view text) {
  if (arguments_.json) {
    results_[key] += text;
  } else {
    std::fwrite(text.data(), 1, text.size(), stdout);
  }
}

void Report::show_profile() {
  if (is_follower()) return;
  const std::string& input = arguments_.compile.input;
  if (profile_.layers().empty()) {
    return warn(
        input,
        "there is no profile: that takes a pipeline such as host or mcu, and a built folder "
        "must have been built with --profile");
  }
  if (arguments_.command == "run" && !profile_.has_times())
    warn(input, "this device does not time the layers");
  if (!arguments_.json) add_result("", profile_.table());
}

void Report::show_totals() {
  if (arguments_.json || !metrics_.contains("pack.height")) return;
  std::string line = fmt::format("{}: {} bytes of RAM in pools", arguments_.destination,
                                 with_commas(metrics_.at("pack.height")));
  const auto constants = metrics_.find("pack.constant_bytes");
  const auto code = metrics_.find("flash.code_bytes");
  if (constants != metrics_.end() && code != metrics_.end()) {
    line += fmt::format("; {} of flash: {} of constants and {} of code",
                        with_commas(constants->second + code->second),
                        with_commas(constants->second), with_commas(code->second));
  } else if (constants != metrics_.end()) {
    line += fmt::format("; {} of constants, without the code", with_commas(constants->second));
  }
  if (const auto arena = metrics_.find("mesh.arena_bytes"); arena != metrics_.end())
    line += fmt::format("; each device also has an arena of {}", with_commas(arena->second));
  add_result("", line + "\n");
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
    const auto number = [](double value) {
      const bool is_whole = value == std::floor(value) && std::abs(value) < 0x1p62;
      return is_whole ? Json(static_cast<int64_t>(value)) : Json(value);
    };
    for (const auto& [name, value] : metrics_) object["metrics"][name] = number(value);
    for (const auto& [index, layer] : profile_.layers()) {
      Json& row = object["profile"].emplace_back(Json{{"name", layer.name}});
      for (const auto& [figure, value] : layer.figures) row[figure] = number(value);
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
