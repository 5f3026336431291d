// Fuses neighbouring global copies that feed one compute into one copy and one buffer. Their
// sources must be constants, which are joined, or must follow each other in one buffer: a
// function's parameters stay as they are.
#include <fmt/core.h>

#include <tenon/analysis/pools.hpp>
#include <tenon/effects.hpp>

#include <tenon/draft/access_parts.hpp>
#include <tenon/draft/kinds/ethosu_reorder.hpp>
#include "ethosu_reorder/ir/statements.hpp"
#include "ethosu_reorder/passes.hpp"
#include "ethosu_reorder/schedule/spans.hpp"

namespace tenon::ethosu_reorder {
namespace {

// The NPU reads weights from such addresses only.
constexpr int64_t kAlignment = 16;

struct Feed {
  size_t position = 0;
  Address source;
  int64_t bytes = 0;
  Node target;
  size_t consumer = 0;
};

class Merger {
 public:
  Merger(Func function, Effects& effects) : body_(hoist(function)) {
    for (const Node node : body_.declarations) {
      if (!node.is<DeclBuffer>()) storage_[node[0]] = node;
    }
    for (size_t position = 0; position < body_.statements.size(); ++position) {
      const Node command = command_in(body_.statements[position]);
      for (const Node operand : command) {
        const bool is_plain = is_npu_command(command) && address_in(operand).storage;
        visit(operand, [&](Node node) {
          for (const Node owner : node.is<Var>() ? effects.owners(node) : Nodes()) {
            std::vector<size_t>& users = users_[owner];
            if (users.empty() || users.back() != position) users.push_back(position);
            if (!is_plain || owner != node) obscure_.insert(owner);
          }
        });
      }
    }
  }

  FlatBody run() {
    std::vector<Feed> group;
    for (size_t position = 0; position < body_.statements.size(); ++position) {
      const std::optional<Feed> feed = feed_at(position);
      if (!group.empty() && !(feed && can_follow(group.back(), *feed)))
        merge(std::exchange(group, {}));
      if (feed) group.push_back(*feed);
    }
    std::erase(body_.statements, Node());
    std::erase_if(body_.declarations, [&](Node node) {
      return dropped_.contains(node.is<DeclBuffer>() ? data_of(node) : node[0]);
    });
    return body_;
  }

 private:
  // A copy that fills a whole buffer, which one compute reads and nothing else touches.
  std::optional<Feed> feed_at(size_t position) {
    const Node copy = command_in(body_.statements[position]);
    if (!copy.is<kinds::ethosu::Copy>()) return std::nullopt;
    const Address source = address_in(copy[kCopySource]);
    const auto [target, offset] = address_in(copy[kCopyTarget]);
    const std::vector<size_t>& users = users_[target];
    if (!source.storage || !storage_[target].is<Allocate>() || offset != 0 ||
        analysis::scope_of(target) != "global" || obscure_.contains(target) || users.size() != 2 ||
        users[0] != position || command_in(body_.statements[users[1]]).is<kinds::ethosu::Copy>()) {
      return std::nullopt;
    }
    const std::optional<int64_t> bytes = analysis::constant_bytes(storage_[target]);
    if (!bytes || copy[kCopyLength].constant() != bytes) return std::nullopt;
    return Feed{position, source, *bytes, target, users[1]};
  }

  // Empty unless the copy reads within a constant.
  std::string_view constant_of(const Feed& feed) {
    const std::string_view bytes = AllocateConst(storage_[feed.source.storage]).contents().text();
    const int64_t offset = feed.source.offset;
    return offset >= 0 && offset + feed.bytes <= std::ssize(bytes)
               ? bytes.substr(offset, feed.bytes)
               : "";
  }

  bool can_follow(const Feed& last, const Feed& next) {
    if (last.consumer != next.consumer) return false;
    if (!constant_of(last).empty() && !constant_of(next).empty()) return true;
    if (last.source.storage == next.source.storage && last.bytes % kAlignment == 0 &&
        last.source.offset + last.bytes == next.source.offset && constant_of(last).empty()) {
      return true;
    }
    remark(
        body_.statements[next.position].location(),
        "this copy is not merged: its source is no constant, and does not follow the last one's");
    return false;
  }

  void merge(const std::vector<Feed>& group) {
    if (group.size() < 2) return;
    const Node first = body_.statements[group[0].position];
    const At at(first.location());
    std::unordered_map<Node, int64_t> offsets;
    std::string constants;
    int64_t bytes = 0;
    int64_t cycles = 0;
    Node hint;
    for (const Feed& feed : group) {
      offsets[feed.target] = bytes = round_up(bytes, kAlignment);
      if (!constant_of(feed).empty()) {
        constants.resize(bytes);
        constants += constant_of(feed);
        if (users_[feed.source.storage].size() == 1) dropped_.insert(feed.source.storage);
      }
      bytes += feed.bytes;
      const Node statement = std::exchange(body_.statements[feed.position], {});
      cycles += hinted_cycles(statement);
      if (statement.is<Attr>()) hint = statement;
      dropped_.insert(feed.target);
    }
    const Node shape = integer_list({bytes});
    const Buffer target = buffer(group[0].target.text(), shape, kUInt8);
    body_.declarations.push_back(allocate_buffer(target));
    Node source = command_in(first)[kCopySource];
    if (!constants.empty()) {
      const Buffer joined = buffer(group[0].source.storage.text(), shape, kUInt8);
      const Node contents = blob(tensor_type(shape, kUInt8), std::span<const char>(constants));
      body_.declarations.push_back(
          seq({make(AllocateConst::kKind, {joined.data(), contents}), decl_buffer(joined)}));
      source = address_of(joined, {integer(0)});
    }
    const Node copy =
        command_in(first).with_operands({source, integer(bytes), address_of(target, {integer(0)})});
    body_.statements[group[0].position] =
        hint ? hint.with_operands({hint[0], integer(cycles), seq({copy})}) : copy;

    Node& consumer = body_.statements[group[0].consumer];
    const Node compute = map_operands(command_in(consumer), [&](Node operand) {
      const Address address = address_in(operand);
      if (!offsets.contains(address.storage)) return operand;
      const Nodes index{integer(offsets.at(address.storage) + address.offset)};
      return operand.is<Load>() ? load(target, index) : address_of(target, index);
    });
    consumer =
        consumer.is<Attr>() ? consumer.with_operand(Attr::Slot::body, seq({compute})) : compute;
  }

  FlatBody body_;
  std::unordered_map<Node, Node> storage_;               // each pointer's allocation
  std::unordered_map<Node, std::vector<size_t>> users_;  // positions
  std::unordered_set<Node> obscure_;  // named other than by a command's constant address
  std::unordered_set<Node> dropped_;
};

}  // namespace

Node merge_copies(Node module) {
  Effects effects(module);
  return map_operands(module, [&](Node function) {
    if (!function.is<Func>() || !has_npu_commands(function)) return function;
    return with_body(Func(function), Merger(Func(function), effects).run());
  });
}

}  // namespace tenon::ethosu_reorder
