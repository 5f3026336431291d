#include "pool_planner/planner/plan_table.hpp"

#include <fmt/core.h>

#include <numeric>

#include <tenon/draft/buffer_table.hpp>
#include "pool_planner/planner/placement.hpp"

namespace tenon::pool_planner {
namespace {

Pool only_workspace(Node module) {
  std::vector<Pool> pools = declared_pools(module);
  std::erase_if(pools, [](const Pool& pool) { return pool.is_constant; });
  if (pools.size() > 1)
    throw Error(pools[1].info.location(),
                "a table of buffers is planned into one workspace pool, but this is a second");
  if (!pools.empty()) return pools[0];
  return {make(find_kind("memory.pool"), {}, {{"name", str("workspace")}}), "workspace", false,
          std::nullopt};
}

void raise_alignments(packing::BufferTable& table, int64_t least) {
  for (size_t row = 0; row < table.items.size(); ++row) {
    packing::PackItem& item = table.items[row];
    const bool overflows = __builtin_mul_overflow(item.alignment / std::gcd(item.alignment, least),
                                                  least, &item.alignment);
    if (!overflows && item.pin.value_or(0) % item.alignment == 0) continue;
    throw Error(fmt::format("'{}' of line {} cannot be aligned to {}", table.names[row],
                            table.lines[row], least));
  }
}

// Gives whether every buffer is pinned, as in someone else's plan that is only to be checked.
bool check_pins(const packing::BufferTable& table, TenonNode file) {
  std::vector<size_t> rows;
  std::vector<packing::PackItem> pinned;
  std::vector<int64_t> offsets;
  for (size_t row = 0; row < table.items.size(); ++row) {
    if (!table.items[row].pin) continue;
    rows.push_back(row);
    offsets.push_back(*pinned.emplace_back(table.items[row]).pin);
  }
  if (const auto pair = packing::find_overlap(pinned, offsets)) {
    const auto [first, second] = std::minmax(rows[pair->first], rows[pair->second]);
    throw Error(
        {file, static_cast<uint32_t>(table.lines[second]), 0},
        fmt::format("at the given offsets, '{}' overlaps '{}' of line {} while both are alive",
                    table.names[second], table.names[first], table.lines[first]));
  }
  return rows.size() == table.items.size();
}

}  // namespace

void report_height(int64_t height, int64_t lower_bound) {
  metric("pack.height", static_cast<double>(height));
  metric("pack.lower_bound", static_cast<double>(lower_bound));
  metric("pack.optimal", height == lower_bound ? 1 : 0);
}

Node plan_table(Node module, packing::PackOptions options, int64_t alignment) {
  packing::BufferTable table = packing::read_table(packing::table_info(module));
  const Pool pool = only_workspace(module);
  if (pool.capacity)
    options.capacity = std::min(*pool.capacity, options.capacity.value_or(INT64_MAX));
  raise_alignments(table, std::max(alignment, pool.alignment));
  const bool is_given = check_pins(table, module.location().file);
  packing::Packing packing = packing::pack(table.items, options);
  const bool is_too_high = options.capacity && packing.height > *options.capacity;
  const std::string excess = is_too_high ? describe_excess(packing, *options.capacity) : "";
  if (is_given) {
    // What its author wants to know is how far it is from the best.
    for (packing::PackItem& item : table.items) item.pin.reset();
    packing.lower_bound = packing::pack(table.items, {.effort = 0}).lower_bound;
  }
  report_height(packing.height, packing.lower_bound);
  if (is_too_high)
    throw Error(fmt::format("in pool '{}', the capacity is {} bytes, and the buffers {}", pool.name,
                            *options.capacity, excess));
  packing::report_packing("Buffers", table.names, table.items, packing, options.capacity);
  return with_global_infos(packing::with_offsets(module, packing.offsets), "pools",
                           {pool.info.with_attr("used", integer(packing.height))});
}

}  // namespace tenon::pool_planner
