#include "lower_peak/steps.hpp"

#include <tenon/analysis/accesses.hpp>
#include <tenon/analysis/layout.hpp>
#include <tenon/analysis/pools.hpp>
#include <tenon/draft/pool_limits.hpp>
#include <tenon/kind_services.hpp>
#include <unordered_set>

#include <tenon/draft/rounding.hpp>

namespace tenon::lower_peak {
namespace {

// Finer steps would save few bytes, and cost calls and table entries.
constexpr int64_t kLeastStepBytes = 128;
constexpr int64_t kMostSteps = 256;
constexpr int64_t kMostTrips = int64_t{1} << 24;

bool takes_storage(Node node) {
  return std::any_of(node.begin(), node.end(),
                     [](Node part) { return part.is<Buffer>() || part.dtype().is_handle(); });
}

// A plugin's kind touches what its expansion does.
Node expanded(Node code, int depth = 0) {
  constexpr int kDeepest = 8;
  if (code.is<Buffer>() || code.size() == 0) return code;
  code = map_operands(code, [&](Node part) { return expanded(part, depth); });
  if (code.kind() < TENON_CORE_KIND_COUNT || !takes_storage(code) || depth == kDeepest) return code;
  const Node meaning = expand(code);
  return meaning ? expanded(meaning, depth + 1) : code;
}

bool only_accesses_memory(Node code) {
  bool is_plain = true;
  visit(code, [&](Node node) {
    if (node.is<Call, CallExtern, Return, Assert, LaunchThread, StorageSync, Block,
                MatchBuffer>() ||
        (node.kind() >= TENON_CORE_KIND_COUNT && node.category() == "stmt" && !takes_storage(node)))
      is_plain = false;
    // Other scopes may outlive the call.
    if (node.is<Allocate>() && !packing::is_pooled(node) && analysis::scope_of(node[0]) != "local")
      is_plain = false;
    return is_plain && !node.is<Buffer>();
  });
  return is_plain;
}

// Whether every part of a declaration is a literal, or one of these.
bool depends_only_on(Node declared, const std::unordered_set<Node>& known) {
  bool is_closed = true;
  visit(declared, [&](Node part) {
    if (part.is<Var, Load>() && !known.contains(part)) is_closed = false;
  });
  return is_closed;
}

int64_t trips_of(For loop) {
  const std::string_view mode = loop.mode().text();
  const bool is_countable =
      (mode == "serial" || mode == "unroll") && loop.start().is<Int>() && loop.stop().is<Int>() &&
      std::abs(loop.start().integer()) < kMostTrips &&
      std::abs(loop.stop().integer()) < kMostTrips && analysis::is_index_type(loop.var().dtype());
  return is_countable ? loop.stop().integer() - loop.start().integer() : 0;
}

class Splitter {
 public:
  Splitter(Func function, Effects& effects)
      : function_(function), effects_(effects), bounds_(function) {}

  std::optional<Steps> split() {
    if (!read_params() || !only_accesses_memory(function_.body())) return std::nullopt;
    for (const Nodes& statements : separate(declare())) add_phase(statements);
    if (is_opaque_ || steps_.ends.empty()) return std::nullopt;
    survey_uses();
    return std::move(steps_);
  }

 private:
  bool read_params() {
    for (const Node param : function_.params()) {
      constexpr int64_t kAnySize = INT64_MAX / 2;
      const bool is_pointer = param.is<Var>() && param.dtype().is_handle();
      const std::optional<int64_t> bytes = is_pointer ? kAnySize : plain_bytes(param);
      if (!bytes && param.is<Buffer>()) return false;
      if (bytes && !positions_.emplace(pointer_of(param), sizes_.size()).second) return false;
      sizes_.push_back(bytes.value_or(0));
      steps_.params.push_back({{}, true, (is_pointer ? param.type()[0] : param).dtype().scalar()});
    }
    return !function_.type() || function_.dtype().is_void();
  }

  // Takes out what every step can declare for itself or be handed, and gives the rest.
  Nodes declare() {
    constexpr int64_t kLargestRegister = 8;
    std::unordered_set<Node> storage;
    for (const auto& [data, position] : positions_) storage.insert(data);
    Nodes rest;
    for (const Node statement : function_.body()) {
      const std::optional<int64_t> bytes =
          statement.is<Allocate>() ? analysis::constant_bytes(statement) : std::nullopt;
      if (bytes && (packing::is_pooled(statement) || *bytes > kLargestRegister)) {
        storage.insert(statement[0]);
        steps_.kept.push_back(statement);
        steps_.kept_bytes += *bytes;
      } else if (statement.is<AllocateConst>()) {
        storage.insert(statement[0]);
        steps_.declarations.push_back(statement);
      } else if (statement.is<DeclBuffer>() && depends_only_on(statement[0], storage)) {
        steps_.declarations.push_back(statement);
      } else {
        rest.push_back(statement);
      }
    }
    return rest;
  }

  // Cuts the statements wherever no name is bound before the cut and used after it.
  static std::vector<Nodes> separate(const Nodes& statements) {
    std::unordered_map<Node, size_t> last_use;
    for (size_t index = 0; index < statements.size(); ++index) {
      visit(statements[index], [&](Node node) {
        if (node.is<Var, Buffer>()) last_use[node] = index;
      });
    }
    std::vector<Nodes> runs;
    size_t bound_until = 0;
    for (size_t index = 0; index < statements.size(); ++index) {
      if (index == 0 || index > bound_until) runs.emplace_back();
      runs.back().push_back(statements[index]);
      if (statements[index][0].is<Var, Buffer>() && !statements[index].is<Store>())
        bound_until = std::max(bound_until, last_use[statements[index][0]]);
    }
    return runs;
  }

  std::vector<Touch> touches_of(Node code) {
    std::vector<Touch> touches(sizes_.size());
    analysis::for_each_access(code, bounds_, effects_, [&](const analysis::MemoryAccess& access) {
      const Nodes owners = effects_.owners(access.base);
      is_opaque_ = is_opaque_ || owners.empty();
      for (const Node owner : owners) {
        const auto found = positions_.find(owner);
        if (found == positions_.end()) continue;
        const analysis::Wide size = sizes_[found->second];
        analysis::Interval reach{0, size - 1};
        if (owner == access.base && access.offset && access.period == 0)
          reach = bounds_.range(*access.offset) + access.reach;
        const Span span{static_cast<int64_t>(std::clamp<analysis::Wide>(reach.lo, 0, size)),
                        static_cast<int64_t>(std::clamp<analysis::Wide>(reach.hi + 1, 0, size))};
        if (span.is_empty()) continue;
        Touch& touch = touches[found->second];
        if (access.writes) touch.writes = touch.writes.with(span);
        if (!access.site.is<Store>()) touch.reads = touch.reads.with(span);
      }
    });
    return touches;
  }

  void add_step(const std::vector<Touch>& touches, int64_t units) {
    for (size_t param = 0; param < touches.size(); ++param)
      steps_.params[param].touches.push_back(touches[param]);
    steps_.ends.push_back(units_ += units);
  }

  // Iterations to a step. A divisor is preferred, as it tends to keep steps within rows.
  static int64_t step_length(int64_t trips, const std::vector<Touch>& whole) {
    int64_t bytes = 0;
    for (const Touch& touch : whole) {
      if (!touch.all().is_empty()) bytes = std::max(bytes, touch.all().hi - touch.all().lo);
    }
    const int64_t count = std::clamp<int64_t>(bytes / kLeastStepBytes, 1, kMostSteps);
    const int64_t least = ceil_div(trips, count);
    for (int64_t length = least; length < 2 * least; ++length) {
      if (trips % length == 0) return length;
    }
    return least;
  }

  void add_phase(const Nodes& statements) {
    const Node code = expanded(seq(statements));
    effects_.note_aliases(code);
    for (const auto& [owner, access] : effects_.of(code))
      is_opaque_ = is_opaque_ || (access & kEscape) != 0;
    const std::vector<Touch> whole = touches_of(code);
    const For loop(statements.size() == 1 && statements[0].is<For>() ? code[0] : Node());
    const int64_t trips = loop ? trips_of(loop) : 0;
    const int64_t length = trips > 1 ? step_length(trips, whole) : trips;
    steps_.phases.push_back({statements, length < trips, units_});
    if (length >= trips) return add_step(whole, 1);
    for (int64_t done = 0; done < trips; done += length) {
      const int64_t count = std::min(length, trips - done);
      const Node first = loop.start() + done;
      const analysis::Bounds::Scope scope(bounds_);
      bounds_.bind_counter(loop.var(), first, first + count);
      add_step(touches_of(loop.body()), count);
    }
  }

  // Finds each parameter's views, and the uses of it that cannot be rebased.
  void survey(Node node) {
    const auto found = positions_.find(node.is<Buffer>() ? node[0] : node);
    if (found != positions_.end()) steps_.params[found->second].can_slide = false;
    if (node.is<Allocate>() && packing::is_pooled(node))
      steps_.scratch_bytes += analysis::constant_bytes(node).value_or(0);
    const bool is_access = node.is<Load, Store, AddressOf>();
    const Buffer view(is_access || node.is<DeclBuffer>() ? node[0] : Node());
    if (const auto owner = positions_.find(view.data()); owner != positions_.end()) {
      ParamUse& use = steps_.params[owner->second];
      if (use.element != view.dtype().scalar()) use.element = kVoid;
      if (is_access && (!analysis::is_flat(view) || kGrain % view.dtype().bytes() != 0))
        use.can_slide = false;
    }
    for (const Node part : node.operands(view ? 1 : 0)) survey(part);
  }

  void survey_uses() {
    survey(function_.body());
    for (const Node allocation : steps_.kept) {
      if (packing::is_pooled(allocation))
        steps_.scratch_bytes -= *analysis::constant_bytes(allocation);
    }
  }

  Func function_;
  Effects& effects_;
  analysis::Bounds bounds_;
  std::unordered_map<Node, size_t> positions_;  // of the parameters, by pointer
  std::vector<int64_t> sizes_;
  Steps steps_;
  int64_t units_ = 0;
  bool is_opaque_ = false;
};

}  // namespace

std::optional<int64_t> plain_bytes(Node buffer) {
  const Buffer view(buffer);
  if (!view || view.strides() || (view.elem_offset() && view.elem_offset().constant() != 0))
    return std::nullopt;
  return analysis::constant_bytes(view);
}

const Steps* StepFinder::steps_of(Func function) {
  const auto [entry, is_new] = known_.try_emplace(function);
  if (is_new) entry->second = Splitter(function, effects_).split();
  return entry->second ? &*entry->second : nullptr;
}

}  // namespace tenon::lower_peak
