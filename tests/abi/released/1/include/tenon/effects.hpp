// What storage a statement reads and writes, through views, pointer variables and calls. It works
// from the marks in each kind's signature, so it covers kinds that it has never heard of.
#pragma once

#include <algorithm>
#include <cstdint>
#include <tenon/module.hpp>
#include <unordered_map>
#include <vector>

namespace tenon {

using Access = uint32_t;
inline constexpr Access kRead = TENON_FIELD_READ;
inline constexpr Access kWrite = TENON_FIELD_WRITE;
inline constexpr Access kEscape = kWrite << 1;  // its address is stored, returned or made a number

// Storage is named by its owner: the pointer variable of an allocation or of a parameter.
class Effects {
 public:
  using Touched = std::unordered_map<Node, Access>;

  explicit Effects(Node module) {
    for (const Node function : module) functions_.emplace(function.text(), function);
    for (const Node function : module) note_aliases(function);
  }

  // Learns the pointer variables that new code binds.
  void note_aliases(Node code) {
    visit(code, [&](Node node) {
      if (const Let let{node}; let && let.var().dtype().is_handle()) {
        aliases_[let.var()] = owners(let.value());
      } else if (const MatchBuffer match{node}) {
        aliases_[Buffer(match.buffer()).data()] = owners(match.source());
      }
      return node.category() != "expr";
    });
  }

  // The storage that a pointer, buffer, region or list of them may refer to.
  [[nodiscard]] Nodes owners(Node node) const {
    if (node.is<Buffer, Region>()) return owners(node[0]);
    if (!node.is<List>() && !node.dtype().is_handle()) return {};
    if (node.is<Var>()) {
      const auto found = aliases_.find(node);
      return found != aliases_.end() ? found->second : Nodes{node};
    }
    Nodes all;
    for (const Node operand : node) {
      for (const Node owner : owners(operand)) {
        if (std::find(all.begin(), all.end(), owner) == all.end()) all.push_back(owner);
      }
    }
    return all;
  }

  // Calls `each(owner, access)` for what this node itself does with its operands.
  template <typename Each>
  void direct(Node node, Each&& each) {
    // These only describe storage. A block's statements say what it really does.
    if (node.is<Buffer, List, Seq, Block, MatchBuffer, Evaluate>()) return;
    for (size_t index = 0; index < node.size(); ++index) {
      const Nodes touched = owners(node[index]);
      const Access access = touched.empty() ? 0 : access_to_operand(node, index);
      if (access == 0) continue;
      for (const Node owner : touched) each(owner, access);
    }
  }

  // All that a statement, an expression or a function touches.
  Touched of(Node code) {
    Touched touched;
    visit(code, [&](Node node) {
      direct(node, [&](Node owner, Access access) { touched[owner] |= access; });
      return !node.is<Buffer>();
    });
    return touched;
  }

  // What a call of the func does with each argument.
  std::vector<Access> of_params(Func function) {
    const auto [known, is_new] = summaries_.try_emplace(function);
    if (!is_new) return known->second;
    // A recursive call sees the worst case.
    known->second.assign(function.params().size(), kRead | kWrite);
    Touched touched = of(function.body());
    std::vector<Access> summary;
    for (const Node param : function.params()) {
      summary.push_back(touched[param.is<Buffer>() ? Buffer(param).data() : param]);
    }
    return summaries_[function] = summary;
  }

  [[nodiscard]] Node callee_of(Node call) const {
    const auto found = functions_.find(call[0].text());
    return found != functions_.end() ? found->second : Node();
  }

 private:
  Access access_to_operand(Node node, size_t index) {
    if (node.is<Call>()) {
      const std::vector<Access> summary = of_params(Func(callee_of(node)));
      return index - 1 < summary.size() ? summary[index - 1] : kRead | kWrite;
    }
    const bool is_stored = node.is<Store>() && index == Store::Slot::value;
    const bool is_converted = node.is<Cast, Reinterpret>() && !node.dtype().is_handle();
    if (is_stored || is_converted || node.is<Return>()) return kRead | kWrite | kEscape;
    const TenonField* field = field_of_operand(node.info(), index);
    return field != nullptr ? field->flags & (kRead | kWrite) : kRead | kWrite;
  }

  std::unordered_map<std::string_view, Node> functions_;
  std::unordered_map<Node, Nodes> aliases_;
  std::unordered_map<Node, std::vector<Access>> summaries_;
};

}  // namespace tenon
