#include "cuda_schedule/host.hpp"

#include <algorithm>
#include <ranges>
#include <tenon/analysis/pools.hpp>
#include <tenon/analysis/simplify.hpp>
#include <tenon/draft/access_parts.hpp>
#include <tenon/draft/cpu_code.hpp>
#include <tenon/draft/kinds/cuda.hpp>

namespace tenon::cuda_schedule {
namespace {

using analysis::Bounds;
using analysis::Purity;

constexpr int kLargestOpenedValue = 64;

// Declarations are no mentions.
std::unordered_map<Node, int64_t> count_mentions(Node code) {
  std::unordered_map<Node, int64_t> counts;
  visit(code, [&](Node node) {
    if (node.is<Var>()) ++counts[node];
    return !node.is<Allocate, DeclBuffer>();
  });
  return counts;
}

bool touches_memory(Node statement) {
  return contains(statement, [](Node node) {
    return node.is<Load, Store>() || (node.kind() >= TENON_CORE_KIND_COUNT &&
                                      node.category() == "stmt" && !node.is<kinds::cuda::Launch>());
  });
}

bool must_stay_on_host(Node statement) {
  return contains(statement, [](Node node) {
    return node.is<LaunchThread, StorageSync, Return, CallExtern>() || gpu::is_on_cpu(node);
  });
}

bool is_declaration(Node statement) {
  return statement.is<Let, Allocate, AllocateConst, DeclBuffer>();
}

Node with_entry(Node module, Node entry) {
  const Node before = entry_of(module);
  return map_operands(module, [&](Node function) { return function == before ? entry : function; });
}

// A name that is read from memory would keep all the loops after it in one thread. It becomes an
// element in memory, unless something that needs a name has it.
Node with_loaded_names_stored(Node module) {
  const Func entry(entry_of(module));
  const Nodes statements = entry.body().operands();
  const auto last_loop = std::ranges::find_if(std::views::reverse(statements), has_loops).base();
  NodeSet needed;
  visit(entry.body(), [&](Node node) {
    const bool needs_names = node.is<Allocate, DeclBuffer, LaunchThread, CallExtern>();
    visit(needs_names ? node : Node(), [&](Node part) { needed.insert(part); });
    return !needs_names;
  });
  Substitution elements;
  Nodes done;
  for (auto each = statements.begin(); each != statements.end(); ++each) {
    const Node statement = elements.empty() ? *each : substitute(*each, elements);
    const Node name = Let(statement).var();
    if (!name || each >= last_loop || needed.contains(name) || name.dtype().is_handle() ||
        name.dtype().lanes != 1 || !touches_memory(statement)) {
      done.push_back(statement);
      continue;
    }
    const At at(statement.location());
    const Buffer element = buffer(name.text(), integer_list({1}), name.dtype());
    done.push_back(seq({allocate_buffer(element), store(element, {integer(0)}, statement[1])}));
    elements[name] = load(element, {integer(0)});
  }
  if (elements.empty()) return module;
  return with_entry(module, entry.with_operand(Func::Slot::body, seq(done)));
}

// Puts short integers in place of their names, so that indices are sums of counters.
Node without_index_lets(Node code, Bounds& bounds) {
  Substitution opened;
  visit(code, [&](Node node) {
    if (!node.is<Let>() || !analysis::is_index_type(node[0].dtype()) ||
        bounds.purity(node[1]) != Purity::kPure) {
      return;
    }
    const Node value = substitute(node[1], opened);
    int size = 0;
    visit(value, [&](Node /*part*/) { ++size; });
    if (size > kLargestOpenedValue) return;
    opened[node[0]] = value;
    opened[node] = seq();
  });
  return substitute(code, opened);
}

// What an iteration allocates is its own, though iterations become threads of one block.
Node with_nothing_shared(Node code) {
  Substitution own;
  visit(code, [&](Node node) {
    if (node.is<Allocate>() && gpu::is_shared(analysis::scope_of(node[0])))
      own[node[0]] = in_scope(node[0], "local");
  });
  return substitute(code, own);
}

For moved_outward(const std::vector<For>& loops, size_t chosen) {
  Node body = loops.back().body();
  for (size_t index = loops.size(); index-- > 0;) {
    if (index != chosen) body = seq({loops[index].with_operand(For::Slot::body, body)});
  }
  return For(loops[chosen].with_operand(For::Slot::body, body));
}

// A launch computes its extents even if a loop that stood around one of them is empty.
Node length_if_reached(For loop, const Counters& counters, const std::vector<For>& rectangle) {
  Node is_reached = boolean(true);
  for (const Counter& outer : counters)
    is_reached = binary<And>(is_reached, binary<Gt>(outer.extent, 0));
  for (auto outer = rectangle.begin(); outer->var() != loop.var(); ++outer)
    is_reached = binary<And>(is_reached, binary<Gt>(outer->stop(), outer->start()));
  const Node length = loop.stop() - loop.start();
  return make(IfThenElse::kKind, {is_reached, length, integer(0, length.dtype())});
}

// The counter that moves the last store the least comes last, if all move it by constants.
PerfectNest in_order_of_results(PerfectNest nest, Bounds& bounds) {
  Node index;
  visit(nest.body, [&](Node node) {
    if (node.is<Store>() && analysis::scope_of(data_of(node)).starts_with("global"))
      index = last_index_of(node);
  });
  if (!index) return nest;
  std::unordered_map<Node, analysis::Wide> strides;
  for (const analysis::Term& term : bounds.affine(index).terms)
    strides[term.atom] = analysis::magnitude(term.factor);
  if (std::all_of(nest.counters.begin(), nest.counters.end(),
                  [&](const Counter& each) { return strides.contains(each.var); })) {
    std::stable_sort(
        nest.counters.begin(), nest.counters.end(),
        [&](const Counter& a, const Counter& b) { return strides[a.var] > strides[b.var]; });
  }
  return nest;
}

}  // namespace

Node point_number(const Counters& counters, DType dtype) {
  Node number = integer(0, dtype);
  for (const auto& [counter, extent] : counters)
    number = number * cast(dtype, extent) + cast(dtype, counter);
  return number;
}

Node in_scope(Node pointer, std::string_view scope) {
  return var(pointer.text(), pointer_type(pointer.type()[0].dtype(), scope));
}

Host::Host(Node module, Mapper mapper)
    : module_(gpu::with_cpu_code_settled(with_loaded_names_stored(module))),
      entry_(entry_of(module_)),
      mapper_(std::move(mapper)),
      dependences_(module_),
      mentions_(count_mentions(entry_.body())) {}

Node Host::map() {
  if (!entry_) throw Error("the entry must be a func: run lower-graph first");
  const Node body = map_sequence(entry_.body());
  if (body == entry_.body()) return module_;
  const Func mapped = analysis::simplify(Func(entry_.with_operand(Func::Slot::body, body)));
  const auto remaining = count_mentions(mapped.body());
  const Node result = rewrite(mapped, [&](Node original, Node node) {
    if (node.is<Allocate>() && released_.contains(original[0]) && !remaining.contains(original[0]))
      return seq();
    return promoted_.contains(original) ? promoted_.at(original) : node;
  });
  const Node module = with_entry(module_, result);
  const bool shares_memory = contains(result, [](Node node) {
    return node.is<Allocate>() && gpu::is_shared(analysis::scope_of(node[0]));
  });
  return shares_memory ? gpu::marked_as_lacking_barriers(module, true) : module;
}

bool Host::can_steer(Node statement) {
  return statement.is<For, If, Attr>() &&
         std::all_of(statement.begin(), statement.end(), [&](Node part) {
           return part.is<Seq>() || bounds.purity(part) == Purity::kPure;
         });
}

Node Host::map_within(Node statement) {
  const Bounds::Scope scope(bounds);
  bounds.enter(statement);
  return map_operands(statement,
                      [&](Node part) { return part.is<Seq>() ? map_sequence(part) : part; });
}

// Declarations move ahead of the statements that wait to be mapped, so that those can be fused.
Node Host::map_sequence(Node statements) {
  const NodeSet outer = std::exchange(allocated_here_, {});
  Nodes done;
  Nodes waiting;
  bool has_moved = false;
  const auto flush = [&] {
    if (waiting.empty()) return;
    done.push_back(mapper_(*this, waiting));
    has_moved = has_moved || seq({done.back()}).operands() != waiting;
    waiting.clear();
  };
  for (size_t index = 0; index < statements.size(); ++index) {
    const Node statement = statements[index];
    const At at(statement.location());
    if (is_declaration(statement) && !touches_memory(statement) && !must_stay_on_host(statement)) {
      bounds.enter(statement);
      done.push_back(statement);
      if (statement.is<Allocate>() && !analysis::initial_state(statement))
        allocated_here_.insert(statement[0]);
      continue;
    }
    // A name that is read from memory holds the rest of the sequence together.
    const Node rest = is_declaration(statement) ? seq(statements.operands(index)) : statement;
    if (touches_memory(rest) && !must_stay_on_host(rest)) {
      waiting.push_back(rest);
      if (rest != statement) break;
      continue;
    }
    flush();
    done.push_back(statement.is<For, If, Attr>() ? map_within(statement) : statement);
    has_moved = has_moved || done.back() != statement;
  }
  flush();
  // What one kernel leaves for another must lie in global memory.
  for (const Node pointer : std::exchange(allocated_here_, outer)) {
    if (has_moved && !analysis::scope_of(pointer).starts_with("global"))
      promoted_[pointer] = in_scope(pointer, "global");
  }
  return has_moved ? seq(done) : statements;
}

bool Host::is_independent(Node loop) {
  const Bounds::Scope scope(bounds);
  bounds.enter(loop);
  return !dependences_.between_iterations(entry_, For(loop), bounds);
}

// A loop may move outward if its iterations, each with all the other loops inside, are independent.
PerfectNest Host::nest_of(Node statement) {
  const Bounds::Scope scope(bounds);
  PerfectNest nest{{}, seq({with_nothing_shared(without_index_lets(statement, bounds))})};
  while (true) {
    std::optional<Bounds::Scope> within_counters(std::in_place, bounds);
    for (const auto& [counter, extent] : nest.counters)
      bounds.bind_counter(counter, integer(0, extent.dtype()), extent);
    const std::vector<For> loops = analysis::rectangle_in(nest, bounds);
    For loop;
    for (size_t index = 0; index < loops.size() && !loop; ++index) {
      const For moved = moved_outward(loops, index);
      const std::string_view mode = moved.mode().text();
      const bool is_promised = index == 0 && mode == "parallel";
      if (is_promised || is_independent(moved)) loop = moved;
    }
    if (!loop) return in_order_of_results(nest, bounds);
    within_counters.reset();  // the extent must hold even if they have no points
    Node length = loop.stop() - loop.start();
    if (may_divide_by_zero(length, bounds)) length = length_if_reached(loop, nest.counters, loops);
    const Node extent = analysis::simplify(binary<Max>(length, 0), bounds);
    const Node counter = var(loop.var().text(), extent.dtype());
    nest.counters.push_back({counter, extent});
    nest.body = substitute(loop.body(), {{loop.var(), counter + loop.start()}});
  }
}

std::optional<PerfectNest> Host::fused(const PerfectNest& first, const PerfectNest& second) {
  if (first.counters.size() != second.counters.size()) return std::nullopt;
  Substitution renamed;
  for (size_t index = 0; index < first.counters.size(); ++index) {
    const Counter& mine = first.counters[index];
    const Counter& theirs = second.counters[index];
    if (!bounds.exact(mine.extent).plus(bounds.exact(theirs.extent), -1).is_zero())
      return std::nullopt;
    renamed[theirs.var] = cast(theirs.var.dtype(), mine.var);
  }
  PerfectNest both{first.counters, seq({first.body, substitute(second.body, renamed)})};
  const Bounds::Scope scope(bounds);
  for (size_t depth = 0; depth < both.counters.size(); ++depth) {
    const Node loop = both.outer(depth).body[0];
    if (!is_independent(loop)) return std::nullopt;
    bounds.enter(loop);
  }
  return both;
}

bool Host::is_private(Node pointer, Node code) const {
  if (contains(code, [&](Node node) { return node.is<Allocate>() && node[0] == pointer; }))
    return true;
  return allocated_here_.contains(pointer) && mentions_.contains(pointer) &&
         count_mentions(code)[pointer] == mentions_.at(pointer);
}

}  // namespace tenon::cuda_schedule
