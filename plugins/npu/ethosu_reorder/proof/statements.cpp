// Works from the marks in the kinds' signatures, through the SDK's effects.
#include <fmt/core.h>

#include <tenon/effects.hpp>

#include "ethosu_reorder/proof/proof.hpp"

namespace tenon::ethosu_reorder::proof {
namespace {

using Writers = std::unordered_map<Node, Node>;  // by storage

// What each statement finds, and under none, what is left at the end.
std::unordered_map<Node, Writers> writers_seen(Effects& effects, const Nodes& statements) {
  std::unordered_map<Node, Writers> seen;
  Writers latest;
  for (const Node statement : statements) {
    Writers& found = seen[statement];
    for (const auto& [storage, access] : effects.of(statement)) {
      found[storage] = latest[storage];
      if ((access & kWrite) != 0) latest[storage] = statement;
    }
  }
  seen[Node()] = latest;
  return seen;
}

}  // namespace

Fault find_changed_writer(Node module, const Nodes& before, const Nodes& after) {
  if (!std::is_permutation(before.begin(), before.end(), after.begin(), after.end()))
    return "a statement was dropped or repeated";
  Effects effects(module);
  auto expected = writers_seen(effects, before);
  auto found = writers_seen(effects, after);
  for (const Node statement : before) {
    if (expected[statement] == found[statement]) continue;
    return fmt::format("the statement on line {} would see other data", statement.location().line);
  }
  if (expected[Node()] != found[Node()]) return "a result would have another writer";
  return std::nullopt;
}

}  // namespace tenon::ethosu_reorder::proof
