// Providing and using the services of a kind (tenon/kind_services.h) from C++.
#pragma once

#include <tenon/kind_services.h>

#include <optional>
#include <span>
#include <string>
#include <tenon/build.hpp>
#include <tenon/components.hpp>
#include <vector>

namespace tenon {

// Node expand(Node node)
template <auto Expand>
Component expander(std::string_view kind) {
  static constexpr TenonExpander kTable{sizeof(TenonExpander), detail::node_to_node<Expand>};
  return {TENON_EXPANDER, kind, &kTable};
}

// The node's definition in other kinds, or none if its kind has no expander.
inline Node expand(Node node) {
  const auto service = acquire<TenonExpander>(TENON_EXPANDER, node.kind_name(), Need::kOptional);
  TenonNode result = 0;
  if (service) check(service->expand(service.call, node.handle(), &result));
  return Node(result);
}

// void evaluate(Node node, std::span<const DLTensor> operands, std::span<const DLTensor> results)
template <auto Compute>
Component evaluator(std::string_view kind) {
  static constexpr TenonEvaluator kTable{
      sizeof(TenonEvaluator),
      [](TenonCall* call, TenonNode node, const DLTensor* operands, uint64_t operand_count,
         const DLTensor* results, uint64_t result_count) {
        return guarded(call, [&] {
          const At at(Node(node).location());
          Compute(Node(node), std::span(operands, operand_count), std::span(results, result_count));
        });
      }};
  return {TENON_EVALUATOR, kind, &kTable};
}

struct Emitted {
  std::string code;
  std::vector<std::string> declarations;
};

// std::optional<Emitted> emit(Node node, const std::vector<std::string>& operands)
template <auto Emit>
Component emitter(std::string_view kind_at_isa) {
  static constexpr TenonEmitter kTable{
      sizeof(TenonEmitter), [](TenonCall* call, TenonNode node, TenonNode operands, TenonNode* code,
                               TenonNode* declarations) {
        return guarded(call, [&] {
          std::vector<std::string> texts;
          for (const Node operand : Node(operands)) texts.emplace_back(operand.text());
          const std::optional<Emitted> emitted = Emit(Node(node), texts);
          if (!emitted) return;
          Nodes items;
          for (const std::string& text : emitted->declarations) items.push_back(str(text));
          *code = str(emitted->code).handle();
          *declarations = list(items).handle();
        });
      }};
  return {TENON_EMITTER, kind_at_isa, &kTable};
}

// Node parse(std::string_view spelling, Node arguments) and Node print(Node node)
template <auto Parse, auto Print>
Component syntax(std::string_view kind) {
  static constexpr TenonSyntax kTable{
      sizeof(TenonSyntax),
      [](TenonCall* call, TenonStr spelling, TenonNode arguments, TenonNode* node) {
        return guarded(call, [&] {
          const At at(Node(arguments).location());
          *node = Parse(from_abi(spelling), Node(arguments)).handle();
        });
      },
      detail::node_to_node<Print>};
  return {TENON_SYNTAX, kind, &kTable};
}

// void validate(Node module), which throws an Error at what is wrong.
template <auto Validate>
Component validator(std::string_view kind) {
  static constexpr TenonValidator kTable{sizeof(TenonValidator),
                                         [](TenonCall* call, TenonNode module) {
                                           return guarded(call, [&] { Validate(Node(module)); });
                                         }};
  return {TENON_VALIDATOR, kind, &kTable};
}

}  // namespace tenon
