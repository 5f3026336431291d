#include "planner/candidates.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "support/pools.hpp"

namespace tenon::planner {
namespace {

std::string_view kind_word(bool is_constant) { return is_constant ? "constant" : "workspace"; }

Pool read_pool(Node info) {
  const At at(info.location());
  if (info.kind() != find_kind("memory.pool"))
    throw Error("each of the global infos \"pools\" must be an I.pool");
  const std::string_view kind = info.attr("kind").text();
  if (kind != "workspace" && kind != "constant") {
    throw Error(fmt::format("a pool's kind is workspace or constant, not '{}'", kind));
  }
  const Pool pool{info, std::string(info.attr("name").text()), kind == "constant",
                  info.attr("size").constant(), info.attr("alignment").constant().value_or(1)};
  if (pool.name.empty()) throw Error("a pool needs a name");
  if (!std::has_single_bit(static_cast<uint64_t>(pool.alignment))) {
    throw Error(fmt::format("the alignment of pool '{}' must be a power of two", pool.name));
  }
  return pool;
}

class Finder {
 public:
  explicit Finder(Node module) {
    for (const Node info : global_infos(module, "pools")) {
      const Pool pool = read_pool(info);
      if (find(pool.name))
        throw Error(info.location(), fmt::format("there are two pools named '{}'", pool.name));
      pools.push_back(pool);
    }
    declared_count_ = pools.size();
  }

  std::vector<size_t> candidates_of(const Storage& storage) {
    const At at(storage.node.location());
    const std::string_view scope = support::scope_of(storage.pointer());
    if (scope.starts_with("global."))
      return {named(scope.substr(scope.find('.') + 1), {}, storage)};
    const Node listed = storage.node.attr("annotations").attr("candidate_memory_pools");
    if (!listed) return all_of_kind(storage.is_constant());
    std::vector<size_t> candidates;
    for (const Node item : listed) {
      const Node name = item.is<Str>() ? item : item.attr("name");
      if (!name.is<Str>()) throw Error("candidate_memory_pools must list the names of pools");
      candidates.push_back(named(name.text(), item, storage));
    }
    if (listed.is<Map>()) {
      for (const auto& [name, info] : listed.attrs())
        candidates.push_back(named(name, info, storage));
      std::sort(candidates.begin(), candidates.end());  // a map has no order of its own
    }
    if (!candidates.empty()) return candidates;
    throw Error(
        fmt::format("the candidate_memory_pools of '{}' must be a list of at least one name, or a "
                    "map from names",
                    storage.name()));
  }

  std::vector<Pool> pools;

 private:
  [[nodiscard]] std::optional<size_t> find(std::string_view name) const {
    const auto found = std::find_if(pools.begin(), pools.end(),
                                    [&](const Pool& pool) { return pool.name == name; });
    return found != pools.end() ? std::optional<size_t>(found - pools.begin()) : std::nullopt;
  }

  size_t add(std::string_view name, Node info, bool is_constant) {
    const TenonKind kind = find_kind("memory.pool");
    if (info.kind() != kind) info = make(kind, {}, {{"kind", str(kind_word(is_constant))}});
    pools.push_back(read_pool(info.with_attr("name", str(name))));
    return pools.size() - 1;
  }

  // `info` describes the pool if the annotation holds more than its name.
  size_t named(std::string_view name, Node info, const Storage& storage) {
    std::optional<size_t> index = find(name);
    if (!index && declared_count_ != 0) {
      std::string known;
      for (size_t each = 0; each < declared_count_; ++each)
        known.append(each == 0 ? "" : ", ").append(pools[each].name);
      throw Error(fmt::format("'{}' names the pool '{}', which is not declared (declared: {})",
                              storage.name(), name, known));
    }
    if (!index) index = add(name, info, storage.is_constant());
    if (pools[*index].is_constant == storage.is_constant()) return *index;
    throw Error(fmt::format("'{}' needs a {} pool, but '{}' is a {} pool", storage.name(),
                            kind_word(storage.is_constant()), name,
                            kind_word(!storage.is_constant())));
  }

  std::vector<size_t> all_of_kind(bool is_constant) {
    std::vector<size_t> all;
    for (size_t index = 0; index < declared_count_; ++index) {
      if (pools[index].is_constant == is_constant) all.push_back(index);
    }
    if (!all.empty()) return all;
    std::string name = is_constant ? "constants" : "workspace";
    while (find(name) && pools[*find(name)].is_constant != is_constant) name += '_';
    return {find(name) ? *find(name) : add(name, {}, is_constant)};
  }

  size_t declared_count_;
};

}  // namespace

Candidates find_candidates(Node module, const std::vector<Storage>& storages) {
  Finder finder(module);
  Candidates candidates;
  for (const Storage& storage : storages)
    candidates.of_storage.push_back(finder.candidates_of(storage));
  candidates.pools = std::move(finder.pools);
  return candidates;
}

}  // namespace tenon::planner
