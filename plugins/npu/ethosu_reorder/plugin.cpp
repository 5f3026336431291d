// The manifest, and the components that only connect other parts.
#include <fmt/core.h>
#include <tenon/printer.h>

#include "ethosu_reorder/call_driver.hpp"
#include "ethosu_reorder/costs/costs.hpp"
#include "ethosu_reorder/ir/vela_module.hpp"
#include "ethosu_reorder/passes.hpp"
#include "ethosu_reorder/show.hpp"

namespace tenon::ethosu {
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
}  // namespace tenon::ethosu

// clang-format off
// The 17 arguments that describe a feature map in TVM's calls. Unused tiles are 0, not pointers.
#define FEATURE_MAP(f, mark)                                                                       \
  f "_dtype: any, " f "_height: any, " f "_width: any, " f "_channels: any, "                      \
  f "_height0: any, " f "_height1: any, " f "_width0: any, " f ": ptr" mark ", "                   \
  f "_tile1: any, " f "_tile2: any, " f "_tile3: any, " f "_scale: any, " f "_zero_point: any, "   \
  f "_layout: any, " f "_stride_h: any, " f "_stride_w: any, " f "_stride_c: any, "
#define COMPUTE(name, inputs)                                                                      \
  "[kind.\"ethosu." name "\"]\ncategory = 'stmt'\nspellings = ['extern:ethosu_" name "']\n"        \
  "help = \"TVM's call of that name.\"\n"                                                          \
  "signature = '" inputs FEATURE_MAP("ofm", "!w") "settings: any*'\n"

TENON_PLUGIN(R"toml(
name = "ethosu_reorder"
version = "0.1.0"
help = "Hides the Ethos-U's weight copies behind its compute, and calls its driver. All cycles are modelled."

[importer.ethos-u]
help = "Reads the command streams of a .tflite model from Vela, and any other file as TVMScript."
pipeline = "ethos-u"

[pass.reorder-copies]
help = "Moves copies up, by one of TVM's rules or by a search that knows memory."
options.max_copy_movements = { type = "int", help = "TVM's rule: how many computes a copy climbs. 1 unless searching; 0 moves nothing." }
options.reorder_by_cycles = { type = "bool", default = false, help = "TVM's rule: climb until the computes crossed take as long as the copy." }
options.search = { type = "bool", default = false, help = "Minimise modelled cycles, unless one of TVM's rules is set." }
options.sram_bytes = { type = "size", help = "The most SRAM to use. The search's default is the input's own peak." }
options.effort = { type = "float", default = 1.0, help = "A multiple of the search's usual budget." }
options.tradeoff = { type = "bool", default = false, help = "Also search other sizes of SRAM, for tradeoff.csv and the report." }
options.place = { type = "bool", default = false, help = "TVMScript: write the packer's addresses into the allocations." }
options.npu = { type = "string", default = "u55", choices = ["u55", "u65"], help = "TVMScript: a U55 has one unfinished copy at a time, a U65 two." }
options.timing = { type = "string", default = "tight", choices = ["tight", "free"], help = "TVMScript: whether a copy waits for all earlier kernels, or only for those it depends on." }
options.alignment = { type = "size", default = 4, help = "TVMScript: of each buffer." }
options.system = { type = "string", help = "Vela: a reference system, or a system of vela_ini. Default: the NPU's high-end one." }
options.vela_ini = { type = "path", help = "Vela: a configuration file with memory speeds." }
options.slow_bytes_per_cycle = { type = "float", help = "Vela: overrides the bandwidth of flash or DRAM." }
options.slow_latency = { type = "int", help = "Vela: overrides its latency, in cycles." }
options.sram_bytes_per_cycle = { type = "float", help = "Vela: overrides the bandwidth of SRAM." }
options.costs = { type = "path", help = "Vela: its per-layer CSV, or a CSV with the `cycles` of each operation." }

[pass.merge-copies]
help = "Fuses the copies that feed one compute into one."

[pass.check-hazards]
help = "Fails if a Vela model lacks a wait that it needs."
options.against = { type = "path", help = "Another model: every kernel and output must see bytes of the same origin as there." }

[pass.call-ethos-u]
help = "Turns the NPU operators of a model from Vela into calls of Arm's core driver."
options.fast_pool = { type = "string", default = "", help = "The pool for fast scratch, where Vela was told of dedicated SRAM. If empty, any." }

[codegen.ethos-u]
help = "Writes model.tflite or module.py, with operations.csv and trace.json."
options.reencode = { type = "bool", default = false, help = "Encode the streams again even if nothing changed." }

[kind."npu.ethos_u"]
category = "value"
signature = """commands: blob, constants: blob?, inputs: [value]; input_offsets: [int], output_offsets: [int], \
  scratch_bytes: int, fast_scratch_bytes: int = 0, file_offset: int = 0, cpu_writes: [int]?"""
spellings = ["R.npu.ethos_u"]
services = ["tenon.expander/1"]
help = "An operator that Vela has compiled. It finds its tensors at these offsets in its scratch, and also what the earlier ones of its graph left there, so all must stay, in order. `cpu_writes` has the begin and end of each run that Vela gave to others since the last one."

[kind."npu.invoke"]
category = "expr"
type = "int32"
signature = """commands: ptr!r, command_bytes: index, constants: ptr!r, constant_bytes: index, \
  scratch: ptr, scratch_bytes: index, fast_scratch: ptr, fast_scratch_bytes: index"""
spellings = ["T.npu.invoke"]
services = ["tenon.emitter/1@c"]
help = "Has the driver run the commands, between the cache's hooks. Gives 0 unless it fails."

[kind."npu.copy"]
category = "stmt"
signature = "to: ptr!w, source: ptr!r, bytes: index"
spellings = ["T.npu.copy"]
services = ["tenon.emitter/1@c"]
help = "Copies bytes, unless both pointers are the same."

[kind."ethosu.copy"]
category = "stmt"
signature = "source: ptr!r, length: index, target: ptr!w; index: int?, cycles: int?, port_cycles: int?"
spellings = ["extern:ethosu_copy"]
help = "A DMA transfer. In a Vela model, `index` is its position in the input."

[kind."ethosu.kernel"]
category = "stmt"
signature = "weights: ptr?!r, scales: ptr?!r, weights1: ptr?!r, scales1: ptr?!r; op: str, mode: int = 0, index: int?, cycles: int?, port_cycles: int?, registers: map"
spellings = ["T.ethosu.kernel"]
help = "A kernel of a command stream. Its feature maps lie at the addresses in its registers."

[kind."ethosu.wait"]
category = "stmt"
signature = "; copies: int?, kernels: int?"
spellings = ["T.ethosu.wait"]
help = "Blocks until at most so many jobs of each queue are unfinished."

)toml"
    COMPUTE("conv2d", FEATURE_MAP("ifm", "!r"))
    COMPUTE("depthwise_conv2d", FEATURE_MAP("ifm", "!r"))
    COMPUTE("pooling", FEATURE_MAP("ifm", "!r"))
    COMPUTE("identity", FEATURE_MAP("ifm", "!r"))
    COMPUTE("unary_elementwise", FEATURE_MAP("ifm", "!r"))
    COMPUTE("binary_elementwise", FEATURE_MAP("ifm", "!r") FEATURE_MAP("ifm2", "!r")),
    tenon::importer<tenon::ethosu::read>("ethos-u"),
    tenon::pass<tenon::ethosu::reorder_copies>("reorder-copies"),
    tenon::pass<tenon::ethosu::merge_copies>("merge-copies"),
    tenon::pass<tenon::ethosu::check_hazards>("check-hazards"),
    tenon::pass<tenon::ethosu::call_driver>("call-ethos-u"),
    tenon::expander<tenon::ethosu::refuse_without_npu>("npu.ethos_u"),
    tenon::emitter<tenon::ethosu::emit_invoke>("npu.invoke@c"),
    tenon::emitter<tenon::ethosu::emit_copy>("npu.copy@c"),
    tenon::codegen<tenon::ethosu::generate>("ethos-u"));
// clang-format on
