// A block whose reduce axis is bound to threads. Each thread reduces its own share, an allreduce
// combines the shares, and one thread applies the block's update to the total.
#include <fmt/core.h>

#include <cmath>
#include <tenon/analysis/pools.hpp>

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

// None if the operator has none.
Node identity_of(Node update) {
  const DType dtype = update.dtype();
  if (update.is<Add, Or>()) return integer(0, dtype);
  if (update.is<Mul, And>()) return integer(1, dtype);
  if (!update.is<Min, Max>()) return {};
  if (dtype.is_float()) return real(update.is<Min>() ? HUGE_VAL : -HUGE_VAL, dtype);
  const int64_t least = dtype.is_signed() ? INT64_MIN >> (64 - dtype.bits) : 0;
  return integer(update.is<Max>() ? least : ~least, dtype);
}

// A block's body as `target = result(so far, term)` for each of its stores.
struct Update {
  explicit Update(Block block) {
    Substitution lets;
    for (const Node statement : block.body()) {
      if (statement.is<Let>() && targets.empty()) {
        lets[statement[0]] = substitute(statement[1], lets);
        continue;
      }
      if (!statement.is<Store>()) refuse(block, "its body must be bindings, then stores");
      targets.push_back(substitute(load(statement[0], Store(statement).indices()), lets));
      results.push_back(substitute(statement[1], lets));
    }
    for (size_t index = 0; index < targets.size(); ++index) find_term(block, index);
    for (const Nodes* side : {&targets, &terms}) {
      for (const Node value : *side) params.push_back(var("operand", value.dtype()));
    }
    for (size_t index = 0; index < targets.size(); ++index) {
      const Node result = results[index];
      results[index] = result.is<Select>()
                           ? over_params(block, result)
                           : result.with_operands({params[index], params[targets.size() + index]});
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
      stores.push_back(store(places[index][0], places[index].operands(1), next));
    }
    return seq({seq(lets), seq(stores)});
  }

  Nodes targets;
  Nodes terms;
  Nodes identities;
  Nodes params;  // the targets' and then the terms'
  Nodes results;

 private:
  // A choice between the target and a term, as in argmax, starts from the block's own `init`.
  void find_term(Block block, size_t index) {
    const Node result = results[index];
    Node identity = identity_of(result);
    for (const Node first : result.is<Select>() ? block.init() : Node()) {
      const bool is_constant = first.is<Store>() && first[1].is<Int, Float>();
      if (is_constant && first[0] == targets[index][0]) identity = first[1];
    }
    const size_t last = result.size() - 1;
    const bool is_left = equal(result[last - 1], targets[index]);
    if (!identity || (!is_left && !equal(result[last], targets[index]))) {
      refuse(block, "each store must add to, multiply, bound or select its own target");
    }
    identities.push_back(identity);
    terms.push_back(result[is_left ? last : last - 1]);
    for (const Node target : targets) {
      if (mentions(terms.back(), {target[0]})) refuse(block, "a term reads what is being reduced");
    }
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
    const Update update(block);

    Nodes statements;
    Nodes shares;
    for (const Node identity : update.identities) {
      const Buffer share = buffer("share", integer_list({1}), identity.dtype(), "local");
      statements.push_back(seq({allocate_buffer(share), store(share, {integer(0)}, identity)}));
      shares.push_back(load(share, {integer(0)}));
    }
    Nodes axes;
    for (const Node axis : block.axes()) axes.push_back(axis.with_attr("role", str("opaque")));
    Node own = block.with_operands(
        {list(axes), block.where(), list(), {}, {}, {}, update.applied(shares, update.terms)});
    for (auto loop = nest.rbegin(); loop != nest.rend(); ++loop) {
      if (is_thread_loop(*loop)) continue;
      own = for_loop((*loop)[0], (*loop)[1], (*loop)[2], own);
    }
    statements.insert(statements.end(), {own, allreduce(update, shares, threads),
                                         write_back(block, update, shares, threads, nest)});
    Node result = seq(statements);
    for (auto loop = nest.rbegin(); loop != nest.rend(); ++loop) {
      if (is_thread_loop(*loop)) result = loop->with_operand(For::Slot::body, seq({result}));
    }
    return result;
  }

  static Node allreduce(const Update& update, const Nodes& shares, const Nodes& threads) {
    Nodes operands{integer(std::ssize(shares))};
    operands.insert(operands.end(), shares.begin(), shares.end());
    operands.push_back(boolean(true));
    operands.insert(operands.end(), shares.begin(), shares.end());
    for (const Node loop : threads) operands.push_back(loop[0]);
    Nodes results;
    for (const Node result : update.results) results.push_back(evaluate(result));
    const Node reducer =
        make(find_kind(kReducer), {list(update.params), list(update.identities), seq(results)});
    return make(Attr::kKind, {reducer, {}, make(find_kind(kAllreduce), operands)},
                {{"key", str("reduce_scope")}});
  }

  // The block's first instance, with the totals as its terms. Local targets are each thread's own.
  static Node write_back(Block block, const Update& update, const Nodes& totals,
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
    for (const Node target : update.targets) {
      if (mentions(target, reduce_axes)) refuse(block, "its target moves along a reduce axis");
      locals += scope_of(target[0][0]) == "local" ? 1 : 0;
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
                                            update.applied(update.targets, totals)});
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
    if (!node.is<Store>() || (has_allreduce && scope_of(node[0][0]) == "local")) return;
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
