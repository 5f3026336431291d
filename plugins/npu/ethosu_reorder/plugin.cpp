// The manifest, and the components that only connect other parts.
#include <fmt/core.h>
#include <tenon/printer.h>

#include "ethosu_reorder/call_driver.hpp"
#include "ethosu_reorder/costs/costs.hpp"
#include "ethosu_reorder/ir/vela_module.hpp"
#include "ethosu_reorder/passes.hpp"
#include "ethosu_reorder/show.hpp"

namespace tenon::ethosu_reorder {
namespace {

// A pipeline has one importer, and this one's takes both kinds of input.
Node read(std::string_view path, std::string_view contents) {
  if (path.ends_with(".tflite")) return import_model(contents);
  const auto script = acquire<TenonImporter>(TENON_IMPORTER, "tvmscript", Need::kRequired);
  TenonNode module = 0;
  check(script->read(script.call, to_abi(path), to_abi(contents), &module));
  return Node(module);
}

Node check_hazards(Node module) {
  if (original_file(module).empty()) throw Error("only a model from Vela has waits to check");
  const std::string file = proven_file(module);
  if (const std::string path(option("against").text()); !path.empty()) {
    check_file(file, read_named_file(path));
  }
  size_t operations = 0;
  for (const NpuOperator& npu : read_vela_model(file).npu_operators)
    operations += npu.stream.operations.size();
  metric("ethosu.operations_checked", static_cast<double>(operations));
  return module;
}

Node print(Node module) {
  const auto printer = acquire<TenonPrinter>(TENON_PRINTER, "", Need::kRequired);
  TenonNode text = 0;
  check(printer->print(printer.call, module.handle(), &text));
  return Node(text);
}

Node generate(Node module) {
  const Node timing = module.attr("attrs").attr(kTimingAttr);
  TimingModel model;
  if (timing) {
    model = {timing.attr("copy_depth").integer() == 2 ? 2 : 1,
             std::max<int64_t>(1, timing.attr("alignment").integer()),
             timing.attr("tight").integer() != 0};
  }
  const std::vector<Unit> units = read_units(module, model);
  std::vector<ShownFunction> shown;
  int64_t sram = timing.attr("sram_bytes").integer();
  for (const Unit& unit : units) {
    shown.push_back({&unit, unit.written, unit.waits});
    if (unit.npu) sram = std::max(sram, unit.npu->sram_bytes());
  }
  Attrs files{{"operations.csv", str(operations_csv(shown))},
              {"trace.json", str(chrome_trace(shown))}};
  if (const Node points = module.attr("attrs").attr(kTradeoffAttr)) {
    std::string text = "sram_bytes,modelled_cycles,bound\n";
    for (const Node row : points) {
      text += fmt::format("{},{},{}\n", row[0].integer(), row[1].integer(), row[2].integer());
    }
    files.emplace_back("tradeoff.csv", str(text));
  }
  const bool is_model = !original_file(module).empty();
  if (is_model) {
    files.emplace_back("model.tflite", str(proven_file(module, option("reencode").integer() != 0)));
  } else {
    files.emplace_back("module.py", print(module));
  }
  const Node pool =
      map({{"name", str("sram")}, {"kind", str("workspace")}, {"bytes", integer(sram)}});
  return map({{"files", map(files)},
              {"module", is_model ? Node() : str("module.py")},
              {"pools", list({pool})}});
}

}  // namespace
}  // namespace tenon::ethosu_reorder

TENON_COMPONENTS(tenon::importer<tenon::ethosu_reorder::read>("ethos-u"),
                 tenon::pass<tenon::ethosu_reorder::reorder_copies>("reorder-copies"),
                 tenon::pass<tenon::ethosu_reorder::merge_copies>("merge-copies"),
                 tenon::pass<tenon::ethosu_reorder::check_hazards>("check-hazards"),
                 tenon::pass<tenon::ethosu_reorder::call_driver>("call-ethos-u"),
                 tenon::expander<tenon::ethosu_reorder::refuse_without_npu>("npu.ethos_u"),
                 tenon::emitter<tenon::ethosu_reorder::emit_invoke>("npu.invoke@c"),
                 tenon::emitter<tenon::ethosu_reorder::emit_copy>("npu.copy@c"),
                 tenon::codegen<tenon::ethosu_reorder::generate>("ethos-u"));
