// A block whose reduce axis is bound to threads. Each thread reduces its own share, an allreduce
// combines the shares, and one thread applies the block's update to the total.
#include <fmt/core.h>

#include <tenon/analysis/pools.hpp>
#include <tenon/draft/access_parts.hpp>
#include <tenon/draft/nests.hpp>

#include <tenon/draft/gpu_kernels.hpp>

namespace tenon::gpu {

using namespace analysis;

namespace {

[[noreturn]] void refuse(Node block, std::string_view reason) {
  throw Error(block.location(),
              fmt::format("this reduction cannot be spread over GPU threads: {}", reason));
}

bool feeds_reduce_axis(Block block, Node counter) {
  return std::any_of(block.axes().begin(), block.axes().end(), [&](Node axis) {
    return Axis(axis).role().text() == "reduce" && mentions(Axis(axis).value(), {counter});
  });
}

bool is_thread_loop(Node loop) { return loop.attr("thread").text().starts_with("threadIdx."); }

// A block's body as `target = result(so far, term)` for each of its stores.
struct BlockUpdates {
  explicit BlockUpdates(Block block) {
    Substitution lets;
    std::vector<Store> stores;
    for (const Node statement : block.body()) {
      if (const Let binding{statement}; binding && stores.empty()) {
        lets[binding.var()] = substitute(binding.value(), lets);
        continue;
      }
      if (!statement.is<Store>()) refuse(block, "its body must be bindings, then stores");
      const Store each = stores.emplace_back(substitute(statement, lets));
      targets.push_back(load(each.buffer(), each.indices()));
    }
    std::vector<TenonKind> operations;
    operations.reserve(stores.size());
    for (const Store each : stores) operations.push_back(add_term(block, each));
    for (const Nodes* side : {&targets, &terms}) {
      for (const Node value : *side) params.push_back(var("operand", value.dtype()));
    }
    for (size_t index = 0; index < stores.size(); ++index) {
      results.push_back(
          operations[index] == Select::kKind
              ? over_params(block, stores[index].value())
              : make(operations[index], {params[index], params[targets.size() + index]}));
    }
  }

  [[nodiscard]] Node applied(const Nodes& places, const Nodes& values) const {
    Substitution operands;
    Nodes lets;
    Nodes stores;
    for (size_t index = 0; index < places.size(); ++index) {
      operands[params[index]] = places[index];
      operands[params[places.size() + index]] = values[index];
    }
    for (size_t index = 0; index < places.size(); ++index) {
      const Node next = var("next", places[index].dtype());
      lets.push_back(let(next, substitute(results[index], operands)));
      stores.push_back(store(buffer_of(places[index]), indices_of(places[index]), next));
    }
    return seq({seq(lets), seq(stores)});
  }

  Nodes targets;
  Nodes terms;
  Nodes identities;
  Nodes params;  // the targets' and then the terms'
  Nodes results;

 private:
  // Gives the operation that folds the store's term into its target.
  TenonKind add_term(Block block, Store statement) {
    const std::optional<Update> update = update_of(statement);
    const Node term = update ? update->term() : alternative_in(statement);
    const Node identity = update ? identity_of(update->operation, term.dtype())
                                 : initial_constant(block, statement.buffer());
    const auto is_read = [&](Node target) { return mentions(term, buffer_of(target)); };
    if (!term || !identity || std::any_of(targets.begin(), targets.end(), is_read)) {
      refuse(block,
             "each store must add to, multiply, bound or select its own target, with no term that "
             "reads what is being reduced");
    }
    terms.push_back(term);
    identities.push_back(identity);
    return update ? update->operation : Select::kKind;
  }

  // What a store may choose instead of keeping its target, as in argmax; none for any other store.
  static Node alternative_in(Store statement) {
    const Select choice(statement.value());
    const Node target = load(statement.buffer(), statement.indices());
    if (equal(choice.a(), target)) return choice.b();
    return equal(choice.b(), target) ? choice.a() : Node();
  }

  // A choice has no identity of its own, and starts from the block's `init`.
  static Node initial_constant(Block block, Node target_buffer) {
    Node constant;
    for (const Node statement : block.init()) {
      const Store first(statement);
      if (first.buffer() == target_buffer && first.value().is<Int, Float>())
        constant = first.value();
    }
    return constant;
  }

  Node over_params(Block block, Node value) const {
    for (size_t index = 0; index < params.size(); ++index) {
      const size_t count = targets.size();
      if (equal(value, index < count ? targets[index] : terms[index - count])) return params[index];
    }
    if (value.is<Var, Buffer>()) refuse(block, "a choice may compare only its targets and terms");
    return map_operands(value, [&](Node part) { return over_params(block, part); });
  }
};

// Whether a condition that fails where these counters start fails for all their values.
bool only_gets_stricter(Node condition, const NodeSet& counters) {
  if (!mentions(condition, counters)) return true;
  if (condition.is<And, Lt, Le, Add, Mul, FloorDiv, Cast>()) {
    const Node second = condition[1];
    const bool is_scaled = condition.is<Mul, FloorDiv>();
    if (is_scaled && second.constant().value_or(0) <= 0) return false;
    if (condition.is<Lt, Le>() && mentions(second, counters)) return false;
    return only_gets_stricter(condition[0], counters) && only_gets_stricter(second, counters);
  }
  return condition.is<Var>();
}

class Lowering {
 public:
  explicit Lowering(Node kernel) : kernel_(kernel) {}

  Node operator()(Node node) {
    if (node.category() == "expr" || node.is<Buffer>()) return node;
    const At at(node.location());
    Nodes nest;
    Node inner = node;
    for (; inner.is<For>() && For(inner).body().size() == 1; inner = For(inner).body()[0]) {
      nest.push_back(inner);
    }
    if (const Block block{inner}; block && spans_threads(block, nest)) return reduce(block, nest);
    around_.push_back(node);
    node = map_operands(node, *this);
    around_.pop_back();
    return node;
  }

 private:
  [[nodiscard]] static Nodes reducing_threads(Block block, const Nodes& loops) {
    Nodes threads;
    for (const Node loop : loops) {
      if (is_thread_loop(loop) && feeds_reduce_axis(block, loop[0])) threads.push_back(loop);
    }
    return threads;
  }

  // Only loops that the block reduces over can be run before the threads meet.
  [[nodiscard]] bool spans_threads(Block block, const Nodes& nest) const {
    const auto reduces = [&](Node loop) {
      return feeds_reduce_axis(block, loop[0]) && (is_thread_loop(loop) || !loop.attr("thread")) &&
             std::none_of(block.axes().begin(), block.axes().end(),
                          [&](Node axis) {
                            return Axis(axis).role().text() != "reduce" &&
                                   mentions(axis[3], {loop[0]});
                          }) &&
             std::none_of(nest.begin(), nest.end(), [&](Node other) {
               return mentions(list({other[1], other[2]}), {loop[0]});
             });
    };
    return std::all_of(nest.begin(), nest.end(), reduces) &&
           !(reducing_threads(block, nest).empty() && reducing_threads(block, around_).empty());
  }

  void check_all_arrive(Block block, const Nodes& threads) const {
    NodeSet varying;
    for (const Node loop : threads) {
      varying.insert(loop[0]);
      visit(kernel_, [&](Node other) {
        if (!other.is<For, LaunchThread>() || other.attr("thread") != loop.attr("thread")) return;
        const Node extent = other[other.size() - 2];
        if (!extent.is<Int>() || extent.integer() > loop[loop.size() - 2].integer() ||
            (other.is<For>() && other[1].constant() != 0)) {
          refuse(block, "it must use all the threads along its axis, a constant number from 0 on");
        }
      });
    }
    for (const Node outer : around_) {
      if (outer.is<If, While, For, Block>()) {
        const Node test = outer.is<For>()     ? list({outer[1], outer[2]})
                          : outer.is<Block>() ? list({outer[0], outer[1]})
                                              : outer[0];
        if (mentions(test, varying)) refuse(block, "not all of its threads reach it alike");
      }
    }
    for (const Node axis : block.axes()) {
      if (Axis(axis).role().text() != "reduce" && mentions(axis[3], varying)) {
        refuse(block, "one thread index feeds both a reduce axis and a spatial one");
      }
    }
    if (block.decls().size() != 0) refuse(block, "it declares buffers");
  }

  [[nodiscard]] Node reduce(Block block, const Nodes& nest) const {
    Nodes threads = reducing_threads(block, around_);
    for (const Node loop : reducing_threads(block, nest)) threads.push_back(loop);
    check_all_arrive(block, threads);
    const BlockUpdates updates(block);

    Nodes statements;
    Nodes shares;
    for (const Node identity : updates.identities) {
      const Buffer share = buffer("share", integer_list({1}), identity.dtype(), "local");
      statements.push_back(seq({allocate_buffer(share), store(share, {integer(0)}, identity)}));
      shares.push_back(load(share, {integer(0)}));
    }
    Nodes axes;
    for (const Node axis : block.axes()) axes.push_back(axis.with_attr("role", str("opaque")));
    Node own = block.with_operands(
        {list(axes), block.where(), list(), {}, {}, {}, updates.applied(shares, updates.terms)});
    for (auto loop = nest.rbegin(); loop != nest.rend(); ++loop) {
      if (is_thread_loop(*loop)) continue;
      const bool is_unrolled = For(*loop).mode().text() == "unroll";
      own = for_loop((*loop)[0], (*loop)[1], (*loop)[2], own, is_unrolled ? "unroll" : "serial");
    }
    statements.insert(statements.end(), {own, allreduce(updates, shares, threads),
                                         write_back(block, updates, shares, threads, nest)});
    Node result = seq(statements);
    for (auto loop = nest.rbegin(); loop != nest.rend(); ++loop) {
      if (is_thread_loop(*loop)) result = loop->with_operand(For::Slot::body, seq({result}));
    }
    return result;
  }

  static Node allreduce(const BlockUpdates& updates, const Nodes& shares, const Nodes& threads) {
    Nodes operands{integer(std::ssize(shares))};
    operands.insert(operands.end(), shares.begin(), shares.end());
    operands.push_back(boolean(true));
    operands.insert(operands.end(), shares.begin(), shares.end());
    for (const Node loop : threads) operands.push_back(loop[0]);
    Nodes results;
    for (const Node result : updates.results) results.push_back(evaluate(result));
    const Node reducer =
        make(find_kind(kReducer), {list(updates.params), list(updates.identities), seq(results)});
    return make(Attr::kKind, {reducer, {}, make(find_kind(kAllreduce), operands)},
                {{"key", str("reduce_scope")}});
  }

  // The block's first instance, with the totals as its terms. Local targets are each thread's own.
  static Node write_back(Block block, const BlockUpdates& updates, const Nodes& totals,
                         const Nodes& threads, const Nodes& nest) {
    Substitution firsts;
    NodeSet reduced;
    Node is_writer = boolean(true);
    for (const Node loop : nest) firsts[loop[0]] = loop[1];
    for (const Node loop : threads) {
      firsts[loop[0]] = integer(0, loop[0].dtype());
      is_writer = binary<And>(is_writer, binary<Eq>(loop[0], 0));
    }
    for (const auto& [counter, first] : firsts) reduced.insert(counter);
    NodeSet reduce_axes = reduced;
    for (const Node axis : block.axes()) {
      if (Axis(axis).role().text() == "reduce") reduce_axes.insert(axis[0]);
    }
    size_t locals = 0;
    for (const Node target : updates.targets) {
      if (mentions(target, reduce_axes)) refuse(block, "its target moves along a reduce axis");
      locals += scope_of(data_of(target)) == "local" ? 1 : 0;
    }
    if (locals % totals.size() != 0) refuse(block, "only some of its targets are local");

    if (!only_gets_stricter(block.where(), reduced))
      refuse(block, "T.where may only bound its loops from above");
    const Node first = block.with_operands({block.axes(),
                                            block.where(),
                                            list(),
                                            {},
                                            {},
                                            block.init(),
                                            updates.applied(updates.targets, totals)});
    const Node instance = clone(substitute(first, firsts));
    return locals != 0 ? instance : if_then(is_writer, instance);
  }

  Node kernel_;
  Nodes around_;
};

// Whether a block with no `init` leaves nothing for threads to combine. Either each instance has
// its own element, or it forms a thread's share for an allreduce that the author has written.
bool combines_nothing(Block block, bool has_allreduce) {
  bool is_apart = !block.init();
  visit(block.body(), [&](Node node) {
    if (!node.is<Store>() || (has_allreduce && scope_of(data_of(node)) == "local")) return;
    const Nodes indices = Store(node).indices();
    for (const Node axis : block.axes()) {
      is_apart = is_apart && (Axis(axis).role().text() != "reduce" ||
                              std::count(indices.begin(), indices.end(), axis[0]) != 0);
    }
  });
  return is_apart;
}

Node without_idle_reduce_axes(Node node, bool has_allreduce) {
  if (node.category() == "expr" || node.is<Buffer>()) return node;
  node =
      map_operands(node, [&](Node part) { return without_idle_reduce_axes(part, has_allreduce); });
  if (!node.is<Block>() || !combines_nothing(Block(node), has_allreduce)) return node;
  return node.with_operand(
      Block::Slot::axes, map_operands(Block(node).axes(), [](Node axis) {
        return Axis(axis).role().text() == "reduce" ? axis.with_attr("role", str("opaque")) : axis;
      }));
}

}  // namespace

Node lower_reduce_axes(Node kernel) {
  bool has_allreduce = false;
  visit(kernel, [&](Node node) {
    has_allreduce = has_allreduce || node.kind_name() == kAllreduce;
    return node.category() != "expr";
  });
  kernel = without_idle_reduce_axes(kernel, has_allreduce);
  return Lowering(kernel)(kernel);
}

}  // namespace tenon::gpu
