// Compares an emitter with its kind's meaning: a program that uses the kind must give the same
// results on the pipeline's device as in the interpreter.
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <tenon/hosted.hpp>
#include <tenon/kind_services.hpp>
#include <tenon/sdk.hpp>

#include "check/rule.hpp"
#include "own_files.hpp"

namespace tenon::cli::check {
namespace {

// Where the compiler lacks an instruction set, C takes a statement's expansion and not its emitted
// code. So each such statement is disguised as a kind that has the emitter, and nothing else.
constexpr const char* kDisguiseManifest = R"(
name = "conformance-emitter"

[importer.conformance-made-up]
pipeline = "host"

[kind."conformance.disguised"]
category = "stmt"
signature = "operands: any*; disguises: str"
services = ["tenon.emitter/1@{}"]
)";

std::string_view kind_of(std::string_view emitter) { return emitter.substr(0, emitter.rfind('@')); }

std::string_view target_name_of(std::string_view emitter) {
  return emitter.substr(emitter.rfind('@') + 1);
}

TenonStatus emit_with(std::string_view emitter, Node node, TenonNode operands, TenonNode* code,
                      TenonNode* declarations) {
  const auto service = acquire<TenonEmitter>(TENON_EMITTER, emitter, Need::kRequired);
  return service->emit(service.call, node.handle(), operands, code, declarations);
}

TenonStatus emit_disguised(TenonCall* call, TenonNode node, TenonNode operands, TenonNode* code,
                           TenonNode* declarations) {
  return guarded(call, [&] {
    const std::string_view emitter = Node(node).attr("disguises").text();
    Draft original(Node(node).with_attr("disguises", {}));
    original.kind = find_kind(kind_of(emitter));
    tenon::check(emit_with(emitter, original.make(), operands, code, declarations));
  });
}

// The file holds a kind's name and a dtype.
Node read_made_up(std::string_view /*path*/, std::string_view contents) {
  const size_t space = contents.rfind(' ');
  const Node module = program_using(find_kind(contents.substr(0, space)),
                                    DType::parse(contents.substr(space + 1)).value_or(kInt32));
  if (!module) throw Error({}, "no sample uses the kind, and its operands cannot be made up");
  return module;
}

class EmitterTrials {
 public:
  EmitterTrials(const Subject& subject, std::string emitter)
      : subject_(subject), emitter_(std::move(emitter)), target_(target_name_of(emitter_)) {}

  std::string run() {
    if (target_ == emitter_)
      throw Finding("its name lacks an @ and an instruction set or a code generator");
    for (const std::string& program : subject_.programs)
      try_on(std::filesystem::path(program).filename(), {.input = program});
    // A real use has the types that the emitter was written for, so it goes first.
    if (used_ == 0) {
      for (const std::string dtype : {"int32", "float32"}) {
        const std::string path = subject_.folder + "/made-up";
        write_all({{path, fmt::format("{} {}", kind_of(emitter_), dtype)}});
        try_on("a made-up program",
               {.input = path, .settings = {"import.use=conformance-made-up"}});
      }
    }
    if (compared_ != 0)
      return fmt::format("compared on {} of {} programs that use it", compared_, used_);
    throw NotChecked(fmt::format("it was not compared{}; {}", subject_.advice(), obstacle_));
  }

 private:
  void try_on(const std::string& title, host::CompileOptions options) {
    options.pipeline = subject_.pipeline;
    options.passes = {kWorkPass};
    try {
      const std::string reason = obstacle_on(std::move(options));
      compared_ += reason.empty() ? 1 : 0;
      if (!reason.empty() && (used_ == 0 || uses_ != 0))
        obstacle_ = fmt::format("on {}: {}", title, reason);
    } catch (const std::runtime_error& finding) {
      throw Finding(fmt::format("on {}: {}", title, finding.what()));
    }
  }

  // Nothing if the results were compared.
  std::string obstacle_on(host::CompileOptions options) {
    const auto& generators = subject_.generators;
    std::string reason = obstacle_to_using(options);
    if (!reason.empty() && std::count(generators.begin(), generators.end(), target_) == 0) {
      options.settings.push_back("select-target.isa=" + target_);
      reason = obstacle_to_using(options);
    }
    if (!reason.empty()) return reason;
    ++used_;
    options.flags = TENON_COMPILE_VERIFY;
    bool has_run_code = false;
    reason = obstacle_to_verifying([&](const host::detail::Listener& listener) {
      compile(options, [&](const TenonEvent& event) {
        if (event.type == TENON_EVENT_VERIFY)
          has_run_code = std::string_view(event.name).starts_with("device ");
        listener(event);
      });
    });
    return has_run_code || !reason.empty() ? reason : "the pipeline's device runs no code";
  }

  std::string obstacle_to_using(const host::CompileOptions& options) {
    uses_ = 0;
    try {
      compile(options, {});
    } catch (const host::Failure& failure) {
      if (failure.status() == TENON_FAULT) throw;
      return failure.what();
    }
    return uses_ != 0 ? "" : "the pipeline's code does not come from this emitter";
  }

  void compile(const host::CompileOptions& options, host::detail::Listener listener) {
    static constexpr TenonEmitter kDisguised{sizeof(TenonEmitter), emit_disguised};
    const host::Context context = subject_.context(std::move(listener));
    host::add_plugin(context, fmt::format(kDisguiseManifest, target_),
                     {importer<read_made_up>("conformance-made-up"),
                      Component{TENON_EMITTER, "*", &kDisguised}});
    add_work(context, [this](Node module) { return with_uses_disguised(module); });
    static_cast<void>(context.compile(options));
  }

  // Also counts the uses.
  Node with_uses_disguised(Node module) {
    return map_operands(module, [&](Node function) {
      const Target target = target_of(module, function);
      if (target.isa().text() != target_ && target.codegen().text() != target_) return function;
      return rewrite(function, [&](Node node) {
        if (!is_emitted(node)) return node;
        ++uses_;
        if (node.category() != "stmt") return node;
        Draft disguised(node);
        disguised.kind = find_kind("conformance.disguised");
        disguised.attrs.emplace_back("disguises", str(emitter_));
        return disguised.make();
      });
    });
  }

  // A core kind's emitter is asked only for vectors.
  [[nodiscard]] bool is_emitted(Node node) const {
    if (node.kind_name() != kind_of(emitter_)) return false;
    if (node.kind() < TENON_CORE_KIND_COUNT && node.dtype().lanes == 1) return false;
    TenonNode code = 0;
    TenonNode declarations = 0;
    const Node operands = list(Nodes(node.size(), str("operand")));
    tenon::check(emit_with(emitter_, node, operands.handle(), &code, &declarations));
    return code != 0;
  }

  const Subject& subject_;
  std::string emitter_;
  std::string target_;  // an instruction set or a code generator
  int uses_ = 0;        // in the latest program
  int used_ = 0;        // programs
  int compared_ = 0;
  std::string obstacle_;
};

}  // namespace

Rule emitter_rule(const Subject& subject, const Part& part) {
  return {"same results", [&] { return EmitterTrials(subject, part.name).run(); }};
}

}  // namespace tenon::cli::check
