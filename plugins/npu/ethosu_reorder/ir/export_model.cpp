// Turns functions back into command streams, and proves the file that holds them.
#include <fmt/core.h>

#include <tenon/analysis/pools.hpp>

#include <tenon/draft/kinds/ethosu_reorder.hpp>
#include "ethosu_reorder/ir/statements.hpp"
#include "ethosu_reorder/ir/vela_module.hpp"
#include "ethosu_reorder/proof/proof.hpp"
#include "ethosu_reorder/vela/footprint.hpp"

namespace tenon::ethosu_reorder {
namespace {

int64_t bounded(Node value, int64_t end, std::string_view what) {
  if (value.is<Int>() && value.integer() >= 0 && value.integer() < end) return value.integer();
  throw Error(fmt::format("{} must be an integer from 0 to {}", what, end - 1));
}

class StreamBuilder {
 public:
  explicit StreamBuilder(const Nodes& declarations) {
    for (const Node node : declarations) origins_[node[0]] = node.attr("offset").integer();
    for (const auto& [number, name] : register_names()) numbers_[name] = number;
  }

  std::vector<Operation> operations;

  void add(Node command) {
    const At at(command.location());
    if (command.is<kinds::ethosu::Wait>()) {
      if (const Node count = command.attr("copies")) next_.copy_wait = bounded(count, 16, "a wait");
      if (const Node count = command.attr("kernels"))
        next_.kernel_wait = bounded(count, 16, "a wait");
      return;
    }
    if (command.is<kinds::ethosu::Copy>()) {
      set_address(reg::kSource, reg::kSourceRegion, command[kCopySource]);
      set_address(reg::kTarget, reg::kTargetRegion, command[kCopyTarget]);
      next_.registers[reg::kLength] = bounded(command[kCopyLength], INT32_MAX, "a copy's length");
    } else if (command.is<kinds::ethosu::Kernel>()) {
      add_kernel(command);
    } else {
      throw Error(fmt::format("a command stream has no place for '{}'", command.kind_name()));
    }
    operations.push_back(std::exchange(next_, {}));
  }

 private:
  void set_address(Register base, Register region, Node pointer) {
    const Address address = address_in(pointer);
    if (!origins_.contains(address.storage)) throw Error("this address is not a constant");
    const int number = region_of(address.storage);
    next_.registers[region] = number == kShram ? kShramCode : number;
    next_.registers[base] = origins_.at(address.storage) + address.offset;
  }

  void add_kernel(Node kernel) {
    const std::optional<Opcode> opcode = opcode_named(kernel.attr("op").text());
    if (!opcode || opcode == Opcode::kCopy) throw Error("this kernel's `op` is unknown");
    next_.opcode = *opcode;
    next_.parameter = bounded(kernel.attr("mode"), 16, "a kernel's mode");
    for (const auto& [name, value] : kernel.attr("registers").attrs()) {
      const auto found = numbers_.find(name);
      if (found == numbers_.end()) throw Error(fmt::format("there is no register '{}'", name));
      const int bits = (found->second & reg::kLong) != 0 ? 48 : 16;
      next_.registers[found->second] = bounded(value, int64_t{1} << bits, name);
    }
    for (size_t slot = 0; slot < reg::kWeightBases.size(); ++slot) {
      if (kernel[slot])
        set_address(reg::kWeightBases[slot], reg::kWeightRegion + slot % 2, kernel[slot]);
    }
  }

  std::unordered_map<Node, int64_t> origins_;
  std::unordered_map<std::string_view, Register> numbers_;
  Operation next_;
};

std::vector<NpuOperator> operators_in(Node module, const std::vector<NpuOperator>& originals) {
  std::vector<NpuOperator> operators = originals;
  for (const Node function : module) {
    const NpuOperator* original = operator_of(function, originals);
    if (original == nullptr) continue;
    NpuOperator& npu = operators[original - originals.data()];
    npu.stream = stream_of(Func(function), *original);
    npu.region_bytes[npu.sram_region] =
        bounded(function.attr("attrs").attr(kSramAttr), INT32_MAX, kSramAttr);
    // Only the operators that use fast scratch decide its size.
    if (npu.sram_region == 2 && !uses_region(npu.stream, 2)) npu.region_bytes[2] = 0;
  }
  return operators;
}

// Registers that a kernel does not use may differ, so streams are compared as the IR holds them.
bool is_as_imported(const std::vector<NpuOperator>& operators,
                    const std::vector<NpuOperator>& originals, std::string_view file) {
  const std::vector<NpuOperator> imported = operators_in(import_model(file), originals);
  return std::equal(operators.begin(), operators.end(), imported.begin(), [](auto& a, auto& b) {
    return a.sram_bytes() == b.sram_bytes() && encode(a.stream) == encode(b.stream);
  });
}

}  // namespace

Node make_wait(std::optional<int> copies, std::optional<int> kernels) {
  return make(find_kind(kinds::ethosu::Wait::kName), {},
              {{"copies", copies ? integer(*copies) : Node()},
               {"kernels", kernels ? integer(*kernels) : Node()}});
}

std::string_view original_file(Node module) { return module.attr("attrs").attr(kModelAttr).text(); }

const NpuOperator* operator_of(Node function, const std::vector<NpuOperator>& operators) {
  const Node index = function.attr("attrs").attr(kOperatorAttr);
  if (!index) return nullptr;
  for (const NpuOperator& npu : operators) {
    if (index.constant() == npu.index && function.is<Func>()) return &npu;
  }
  throw Error(function.location(), "the module's model has no such NPU operator");
}

int region_of(Node pointer) {
  const std::string_view scope = analysis::scope_of(pointer);
  for (int region = 0; region < kShram; ++region) {
    if (scope == fmt::format("ethosu.region{}", region)) return region;
  }
  if (scope == "local") return kShram;
  throw Error(fmt::format("the scope '{}' is no region of the NPU", scope));
}

Stream stream_of(Func function, const NpuOperator& original) {
  const FlatBody body = hoist(function);
  StreamBuilder builder(body.declarations);
  for (const Node statement : body.statements) builder.add(command_in(statement));
  const Stream& before = original.stream;
  return {before.npu, before.header, std::move(builder.operations), before.ending};
}

void check_file(std::string_view file, std::string_view original) {
  const VelaModel model = read_vela_model(file);
  for (const NpuOperator& npu : model.npu_operators) {
    if (const proof::Fault fault = proof::find_hazard(npu.stream)) throw Error(*fault);
  }
  if (original.empty()) return;
  if (const proof::Fault fault = proof::find_changed_origin(read_vela_model(original), model))
    throw Error(*fault);
}

std::string proven_file(Node module, bool always_encode) {
  const std::string_view original = original_file(module);
  const std::vector<NpuOperator> originals = read_vela_model(original).npu_operators;
  const std::vector<NpuOperator> operators = operators_in(module, originals);
  if (!always_encode && is_as_imported(operators, originals, original)) {
    check_file(original);
    return std::string(original);
  }
  std::string file = write_npu_operators(original, operators);
  try {
    check_file(file, original);
  } catch (const Error& fault) {
    throw Error(fmt::format("the rewritten model fails its proof: {}", fault.what()));
  }
  return file;
}

}  // namespace tenon::ethosu_reorder
