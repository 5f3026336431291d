// The rules for passes, code generators, importers and devices. A component may refuse a program as
// bad input; that is no finding.
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <filesystem>
#include <fstream>
#include <random>
#include <set>
#include <sstream>

#include "check/rule.hpp"
#include "own_files.hpp"

namespace tenon::cli::check {
namespace {

namespace fs = std::filesystem;

// A device that opened a program, and then failed to run it.
struct RunFailure : host::Failure {
  using Failure::Failure;
};

std::set<std::string> strange_kinds_in(const std::string& text) {
  std::set<std::string> kinds;
  for (size_t at = text.find(kStrangePrefix); at != std::string::npos;
       at = text.find(kStrangePrefix, at + 1))
    kinds.insert(text.substr(at, text.find('(', at) - at));
  return kinds;
}

class Trials {
 public:
  using Attempt = std::function<std::string(const Sample&)>;

  Trials(const Subject& subject, const Part& part) : subject_(subject), part_(part) {}

  // All that `attempt` gives for the samples that are accepted, or for the first.
  [[nodiscard]] std::string each(const Attempt& attempt, bool one_is_enough = false) const {
    std::string all;
    std::string refusal = "no sample has what it requires";
    std::string failed_run;
    bool is_accepted = false;
    for (const Sample& sample : samples()) {
      try {
        all += attempt(sample);
        is_accepted = true;
        if (one_is_enough) break;
      } catch (const host::Failure& failure) {
        if (failure.status() == TENON_FAULT)
          throw Finding(fmt::format("on {}: {}", sample.title, failure.what()));
        refusal = fmt::format("on {}: {}", sample.title, failure.what());
        if (dynamic_cast<const RunFailure*>(&failure) != nullptr) failed_run = refusal;
      } catch (const Finding& finding) {
        throw Finding(fmt::format("on {}: {}", sample.title, finding.what()));
      }
    }
    if (is_accepted) return all;
    if (!failed_run.empty()) throw Finding("every run failed; " + failed_run);
    throw NotChecked(fmt::format("it took none of the programs{}; {}", subject_.advice(), refusal));
  }

  // What the component makes of the sample.
  [[nodiscard]] std::string use(const Sample& sample, host::Strings settings = {},
                                uint64_t flags = 0, host::detail::Listener on_event = {}) const {
    const host::Context context = subject_.context(std::move(on_event));
    host::CompileOptions options{.input = sample.path, .flags = flags};
    if (part_.section == "pass" || part_.section == "importer") {
      if (part_.section == "pass") options.passes = {part_.name};
      if (part_.section == "importer") settings.push_back("import.use=" + part_.name);
      options.settings = settings;
      options.flags |= TENON_COMPILE_TEXT_ONLY;
      return std::string(context.compile(options).print());
    }
    settings.push_back((part_.section == "device" ? "run.device=" : "codegen.use=") + part_.name);
    options.settings = settings;
    options.pipeline = subject_.pipeline;
    const host::Program program = context.compile(options);
    return part_.section == "device" ? run(program) : saved(program);
  }

  // Only a sample that a pass changes says anything about it.
  [[nodiscard]] std::string keeps_results() const {
    int taken = 0;
    int changed = 0;
    int compared = 0;
    std::string obstacle;
    static_cast<void>(each([&](const Sample& sample) {
      const bool is_changed = use(sample) != after_an_idle_pass(sample);
      ++taken;
      if (!is_changed) return std::string();
      ++changed;
      const std::string reason = obstacle_to_verifying([&](const host::detail::Listener& listener) {
        static_cast<void>(use(sample, {}, TENON_COMPILE_VERIFY, listener));
      });
      compared += reason.empty() ? 1 : 0;
      if (!reason.empty()) obstacle = fmt::format("on {}: {}", sample.title, reason);
      return std::string();
    }));
    const std::string count = fmt::format("it changed {} of {} samples", changed, taken);
    if (changed == 0) throw NotChecked(count + subject_.advice());
    if (compared == 0)
      throw NotChecked(fmt::format("{}, and none could be compared; {}", count, obstacle));
    return compared == changed ? count
                               : fmt::format("{}, and {} could be compared", count, compared);
  }

  [[nodiscard]] std::string same_as_reference(const Sample& sample) const {
    constexpr double kTolerance = 1e-4;
    std::istringstream given(use(sample));
    std::istringstream expected(run(subject_.context().compile(
        {.input = sample.path, .settings = {"run.device=" + subject_.reference_device}})));
    for (std::string is, was; expected >> was && given >> is;) {
      const double error = std::abs(std::stod(is) - std::stod(was));
      const bool is_whole = (is + was).find_first_not_of("0123456789") == std::string::npos;
      if (is != was &&
          (is_whole || !(error <= kTolerance * std::max(1.0, std::abs(std::stod(was))))))
        throw Finding(
            fmt::format("it gave {} where '{}' gives {}", is, subject_.reference_device, was));
    }
    return {};
  }

  [[nodiscard]] std::string keeps_kinds(const Sample& sample) const {
    const std::set<std::string> before = strange_kinds_in(read_file(sample.path));
    if (before.empty()) throw host::Failure(TENON_BAD_INPUT, "it took none that has such kinds");
    const std::set<std::string> after = strange_kinds_in(use(sample));
    for (const std::string& kind : before) {
      if (!after.contains(kind))
        throw Finding(fmt::format("it dropped {}, a kind that it does not know", kind));
    }
    return {};
  }

  [[nodiscard]] std::string survives_damage() const {
    std::mt19937 random;
    host::Strings inputs{"", "7\n", std::string(4096, '\0'), std::string(300, '('), "\xff\xfe\n"};
    for (const Sample& sample : samples()) {
      const std::string whole = read_file(sample.path);
      for (int count = 0; count < 20 && !whole.empty(); ++count) {
        std::string& damaged = inputs.emplace_back(whole);
        damaged[random() % whole.size()] = static_cast<char>(random());
        if (count % 2 == 0) damaged.resize(random() % whole.size());
      }
    }
    const Sample sample{"a damaged file", subject_.folder + "/damaged" + part_.extension, {}};
    for (const std::string& input : inputs) {
      std::ofstream(sample.path, std::ios::binary) << input;
      try {
        static_cast<void>(use(sample));
      } catch (const host::Failure& failure) {
        if (failure.status() == TENON_FAULT) throw;
      }
    }
    return {};
  }

 private:
  [[nodiscard]] std::vector<Sample> samples() const {
    std::vector<Sample> chosen;
    if (part_.section != "pass") {
      for (const std::string& path : subject_.programs) {
        if (part_.section != "importer" || path.ends_with(part_.extension))
          chosen.push_back({fs::path(path).filename(), path, {}});
      }
      return chosen;
    }
    const auto suits = [&](const Sample& sample) {
      return std::all_of(
          part_.requirements.begin(), part_.requirements.end(), [&](const auto& word) {
            return std::count(sample.properties.begin(), sample.properties.end(), word) != 0;
          });
    };
    // A pipeline's last stage is for its code generator, unless the pass asks for nothing earlier.
    for (const bool is_last : {false, true}) {
      for (const Sample& sample : subject_.samples) {
        if (sample.is_last == is_last && suits(sample)) chosen.push_back(sample);
      }
      if (!chosen.empty()) break;
    }
    return chosen;
  }

  // Before any pass, the kernel marks the entry and its outputs.
  [[nodiscard]] std::string after_an_idle_pass(const Sample& sample) const {
    const host::Context context = subject_.context();
    add_work(context, [](Node module) { return module; });
    const host::CompileOptions options{
        .input = sample.path, .passes = {kWorkPass}, .flags = TENON_COMPILE_TEXT_ONLY};
    return std::string(context.compile(options).print());
  }

  [[nodiscard]] std::string saved(const host::Program& program) const {
    const fs::path folder = subject_.folder + "/artifact";
    program.save(folder);
    const fs::recursive_directory_iterator entries(folder);
    std::string all;
    for (const fs::path& path : std::set<fs::path>(begin(entries), end(entries)))
      all += path.string() + (fs::is_regular_file(path) ? read_file(path) : "");
    return all;
  }

  // The outputs as text, for inputs of small whole numbers.
  static std::string run(const host::Program& program) {
    constexpr int64_t kExtent = 5;
    std::vector<std::vector<int64_t>> shapes;
    std::vector<std::vector<uint32_t>> words;
    host::Arguments inputs;
    host::Arguments outputs;
    const std::vector<TenonParam> params = program.params();
    for (const TenonParam& param : params) {
      std::vector<int64_t>& shape = shapes.emplace_back(param.shape, param.shape + param.ndim);
      std::replace(shape.begin(), shape.end(), int64_t{-1}, kExtent);
      int64_t bytes = param.dtype.bits / 8;
      for (const int64_t extent : shape) bytes *= extent;
      std::vector<uint32_t>& data = words.emplace_back(bytes / 4 + 2);
      for (size_t at = 0; param.is_output == 0 && at < data.size(); ++at) {
        const auto number = static_cast<uint32_t>(at * 7 % 5);
        data[at] = param.dtype.code == kDLFloat
                       ? std::bit_cast<uint32_t>(static_cast<float>(number))
                       : number;
      }
      (param.is_output != 0 ? outputs : inputs)
          .push_back(
              {nullptr,
               {data.data(), {kDLCPU, 0}, param.ndim, param.dtype, shape.data(), nullptr, 0}});
    }
    host::Instance instance = program.instantiate();
    instance.bind(inputs, outputs);
    try {
      instance.run();
    } catch (const host::Failure& failure) {
      throw RunFailure(failure.status(), failure.what());
    }
    std::string all;
    for (size_t index = 0; index < params.size(); ++index) {
      for (const uint32_t word :
           params[index].is_output != 0 ? words[index] : std::vector<uint32_t>()) {
        all += params[index].dtype.code == kDLFloat ? fmt::format("{} ", std::bit_cast<float>(word))
                                                    : fmt::format("{} ", word);
      }
    }
    return all;
  }

  const Subject& subject_;
  const Part& part_;
};

}  // namespace

std::string obstacle_to_verifying(
    const std::function<void(const host::detail::Listener&)>& compile) {
  bool has_run = false;
  std::string obstacle;  // to the latest stage
  const auto listen = [&](const TenonEvent& event) {
    if (event.type != TENON_EVENT_VERIFY) return;
    has_run = has_run || event.value != 0;
    obstacle = event.text;
  };
  try {
    compile(listen);
  } catch (const host::Failure& failure) {
    if (failure.status() == TENON_FAULT) throw;
    // With only one stage that ran, the failure says just that nothing was verified.
    const std::string_view message = failure.what();
    if (has_run && message.find("nothing was verified") == std::string_view::npos)
      throw Finding(failure.what());
    return obstacle.empty() ? failure.what() : obstacle;
  }
  return obstacle;
}

std::vector<Rule> rules_for(const Subject& subject, const Part& part) {
  if (part.section == "allocator") return allocator_rules(subject, part);
  if (part.section == "emitter") return {emitter_rule(subject, part)};
  const Trials trials(subject, part);
  const auto over_samples = [=](std::string (Trials::*attempt)(const Sample&) const) {
    return [=] {
      return trials.each([&](const Sample& sample) { return (trials.*attempt)(sample); });
    };
  };
  const auto use_all = [=] {
    return trials.each([&](const Sample& sample) { return trials.use(sample); });
  };
  const auto works = [=] {
    static_cast<void>(use_all());
    return std::string();
  };
  const auto use_twice = [=] {
    const std::string first = use_all();
    return first == use_all() ? first : throw Finding("a second run gave other bytes");
  };
  const auto use_options = [=, &part] {
    for (const std::string& setting : part.settings) {
      try {
        static_cast<void>(
            trials.each([&](const Sample& sample) { return trials.use(sample, {setting}); }, true));
      } catch (const NotChecked&) {  // NOLINT(bugprone-empty-catch): an option may need another.
      } catch (const Finding& finding) {
        throw Finding(fmt::format("with {}, {}", setting, finding.what()));
      }
    }
    return std::string();
  };
  std::vector<Rule> rules{
      {part.section == "pass" || part.section == "importer" ? "valid IR" : "works", works}};
  if (part.section == "importer")
    rules.push_back({"damaged input", [=] { return trials.survives_damage(); }});
  if (part.section == "device")
    rules.push_back({"same results", over_samples(&Trials::same_as_reference)});
  if (part.section == "pass") {
    rules.push_back({"same results", [=] { return trials.keeps_results(); }});
    rules.push_back({"unknown kinds", over_samples(&Trials::keeps_kinds)});
  }
  rules.push_back({"determinism", use_twice, true});
  if (!part.settings.empty()) rules.push_back({"options", use_options});
  return rules;
}

}  // namespace tenon::cli::check
