#include <algorithm>
#include <cctype>
#include <tenon/analysis/pools.hpp>

namespace tenon::analysis {
namespace {

// GCC copies the name into its assembly as it is, so quoting it for C is not enough.
std::string section_of(Node info) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '.' || letter == '_' || letter == '-';
  };
  const std::string_view section = info.attr("section").text();
  if (!std::all_of(section.begin(), section.end(), is_plain))
    throw Error(info.location(),
                "a section's name may hold only letters, digits, '.', '_' and '-'");
  return std::string(section);
}

}  // namespace

std::vector<Pool> planned_pools(Node module) {
  std::vector<Pool> pools;
  for (const Node info : global_infos(module, "pools")) {
    if (!info.attr("used")) continue;
    pools.push_back({std::string(info.attr("name").text()), info.attr("kind").text() == "constant",
                     info.attr("used").integer(),
                     std::max<int64_t>(1, info.attr("alignment").integer()), section_of(info),
                     info.attr("persistent").integer() != 0});
  }
  return pools;
}

Node initial_state(Node storage) {
  const Node initial = Allocate(storage).annotations().attr("initial_state");
  if (initial && (!initial.is<Blob>() || constant_bytes(storage) != std::ssize(initial.text()))) {
    throw Error(storage.location(), "initial_state must be a blob of the allocation's size");
  }
  return initial;
}

std::string_view scope_of(Node pointer) {
  const PointerType type(pointer.type());
  return type ? type.scope().text() : "global";
}

std::optional<Placement> placement_of(Node storage) {
  constexpr std::string_view kPrefix = "global.";
  const Node offset = storage.attr("offset");
  if (!offset) return std::nullopt;
  const std::string_view scope = scope_of(storage[0]);
  if (!scope.starts_with(kPrefix)) {
    throw Error(storage.location(), "storage with an offset needs the scope global.<pool>");
  }
  return Placement{scope.substr(kPrefix.size()), offset.integer()};
}

std::optional<int64_t> constant_bytes(Node storage) {
  if (const AllocateConst constant{storage}) {
    return static_cast<int64_t>(constant.contents().text().size());
  }
  const Allocate allocation(storage);
  const Node element = allocation ? PointerType(allocation.data().type()).element() : storage;
  int64_t bytes = element.dtype().bytes();
  for (const Node extent : allocation ? allocation.extents() : shape_of(storage)) {
    if (!extent.is<Int>()) return std::nullopt;
    if (extent.integer() < 0 || __builtin_mul_overflow(bytes, extent.integer(), &bytes)) {
      throw Error(storage.location(), "this size is negative or does not fit in 63 bits");
    }
  }
  return bytes;
}

Node describe_pools(Node module) {
  Nodes entries;
  for (const Pool& pool : planned_pools(module)) {
    entries.push_back(map({{"name", str(pool.name)},
                           {"kind", str(pool.is_constant ? "constant" : "workspace")},
                           {"bytes", integer(pool.bytes)},
                           {"alignment", integer(pool.alignment)},
                           {"persistent", pool.is_persistent ? boolean(true) : Node()}}));
  }
  return list(entries);
}

}  // namespace tenon::analysis
