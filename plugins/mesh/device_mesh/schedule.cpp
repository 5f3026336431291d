#include "device_mesh/schedule.hpp"

#include <fmt/core.h>

#include <tenon/draft/large_files.hpp>
#include <tenon/draft/packing.hpp>
#include <tenon/module.hpp>

#include "device_mesh/annotations.hpp"
#include "device_mesh/symbols.hpp"

namespace tenon::device_mesh {
namespace {

constexpr std::array<std::string_view, 5> kStepNames{"load", "compute", "move", "store",
                                                     "constant"};
constexpr std::string_view kWeightsFile = "mesh_weights.bin";

void require(bool holds) {
  if (!holds) throw Error({}, "the mesh schedule is damaged: build the program again");
}

Node pair(Range range) { return integer_list({range.start, range.stop}); }
Range range_from(Node pair) { return {pair[0].integer(), pair[1].integer()}; }

size_t index_below(Node number, size_t limit) {
  require(number.is<Int>() && static_cast<size_t>(number.integer()) < limit);
  return number.integer();
}

Node write_index(std::optional<size_t> index) {
  return index ? integer(static_cast<int64_t>(*index)) : Node();
}

std::optional<size_t> read_index(Node number, size_t limit) {
  return number ? std::optional(index_below(number, limit)) : std::nullopt;
}

Node list_or_none(const Nodes& items) { return items.empty() ? Node() : list(items); }

// Left out where the dimension is whole or simply chunked.
Node write_window(const Span& span, int64_t extent) {
  if (span == Span{span.axes, {}, {0, extent}}) return {};
  Nodes cuts;
  for (const Cut& cut : span.cuts) {
    cuts.push_back(
        list({integer_list(cut.axes), pair(cut.domain), pair(cut.iterations), integer(cut.scale)}));
  }
  return list({list(cuts), pair(span.offset), integer(span.divisor), integer(span.clamps ? 1 : 0)});
}

Node write_shard(const Shard& shard, const Layouts& layouts) {
  const Layout& layout = layouts[shard.layout];
  Nodes spans;
  for (const Span& span : layout.spans) {
    const Node window = write_window(span, layout.shape[spans.size()]);
    spans.push_back(map({{"axes", integer_list(span.axes)}, {"window", window}}));
  }
  const Node partial = integer_list({layout.partial, layout.reduction});
  return map({{"name", str(shard.name)},
              {"dtype", str(shard.dtype.name())},
              {"shape", shard.formulas ? shard.formulas : integer_list(layout.shape)},
              {"mesh", integer(static_cast<int64_t>(layout.mesh))},
              {"placement", str(layouts.describe(shard.layout))},
              {"offset", shard.block ? Node() : integer(shard.offset)},
              {"block", write_index(shard.block)},
              {"spans", list(spans)},
              {"partial", layout.partial != 0 ? partial : Node()}});
}

Shape read_shape(Node shard, std::span<const int64_t> extents) {
  constexpr int64_t kMostElements = int64_t{1} << 48;
  Shape shape;
  int64_t count = 1;
  for (const Node formula : shard.attr("shape")) {
    const int64_t extent = shape.emplace_back(value_of(formula, extents));
    if (extent < 0 || extent > kMostElements / count) {
      throw Error(
          {}, fmt::format("with these inputs, '{}' has no valid shape", shard.attr("name").text()));
    }
    count *= std::max<int64_t>(extent, 1);
  }
  return shape;
}

Shard read_shard(Node written, std::span<const int64_t> extents, const Schedule& schedule,
                 Layouts& layouts) {
  Layout layout = Layout::replicated(index_below(written.attr("mesh"), layouts.meshes().size()),
                                     read_shape(written, extents));
  const auto axes_from = [&](Node axes) {
    for (const Node axis : axes) index_below(axis, layouts.meshes()[layout.mesh].shape.size());
    return axes.integers();
  };
  for (size_t dim = 0; dim < layout.spans.size(); ++dim) {
    Span& span = layout.spans[dim];
    span.axes = axes_from(written.attr("spans")[dim].attr("axes"));
    const Node window = written.attr("spans")[dim].attr("window");
    if (!window) continue;
    for (const Node cut : window[0]) {
      span.cuts.push_back(
          {axes_from(cut[0]), range_from(cut[1]), range_from(cut[2]), cut[3].integer()});
    }
    span.offset = range_from(window[1]);
    span.divisor = window[2].integer();
    span.clamps = window[3].integer() != 0;
    require(span.divisor > 0);
  }
  layout.partial = static_cast<AxisSet>(written.attr("partial")[0].integer());
  if (layout.partial != 0)
    layout.reduction = static_cast<int32_t>(index_below(written.attr("partial")[1], 4));
  const Shard shard{std::string(written.attr("name").text()),
                    layouts.add(layout),
                    DType::parse(written.attr("dtype").text()).value_or(kVoid),
                    written.attr("offset").integer(),
                    {},
                    read_index(written.attr("block"), schedule.blocks.size())};
  require(!shard.dtype.is_void() && shard.offset >= 0 &&
          (shard.block || shard.offset + bytes_of(shard, layouts) <= schedule.fixed_bytes));
  return shard;
}

Node write_step(const Step& step) {
  const bool moves = step.type == Step::Type::kMove;
  const std::string_view name = moves ? kMotionNames.at(static_cast<size_t>(step.move.motion))
                                      : kStepNames.at(static_cast<size_t>(step.type));
  return map(
      {{"do", str(name)},
       {"shards", integer_list({step.shards.begin(), step.shards.end()})},
       {"number", moves ? Node() : integer(step.number)},
       {"in_turn", step.number_in_turn ? integer(*step.number_in_turn) : Node()},
       {"axis", step.move.is_named() ? integer(step.move.axis) : Node()},
       {"saving", step.is_saving ? integer(1) : Node()},
       {"once", step.runs_once ? integer(1) : Node()},
       {"slots",
        step.slots.empty() ? Node() : integer_list({step.slots.begin(), step.slots.end()})},
       {"awaited_by", write_index(step.awaited_by)},
       {"staging_block", write_index(step.staging_block)},
       {"staging", step.staging.size() != 0 && !step.staging_block ? pair(step.staging) : Node()}});
}

Step read_step(Node written, const Schedule& schedule, const Layouts& layouts) {
  Step step;
  const std::string_view name = written.attr("do").text();
  for (const Node shard : written.attr("shards"))
    step.shards.push_back(index_below(shard, schedule.shards.size()));
  step.number = written.attr("number").integer();
  step.is_saving = written.attr("saving").integer() != 0;
  step.runs_once = written.attr("once").integer() != 0;
  step.staging = range_from(written.attr("staging"));
  step.staging_block = read_index(written.attr("staging_block"), schedule.blocks.size());
  step.awaited_by = read_index(written.attr("awaited_by"), SIZE_MAX);
  for (const Node slot : written.attr("slots"))
    step.slots.push_back(index_below(slot, schedule.slots.size()));
  require(!step.shards.empty() && step.slots.size() <= step.shards.size() &&
          step.staging.start >= 0 && step.staging.stop <= schedule.fixed_bytes);
  const auto* const motion = std::find(kMotionNames.begin(), kMotionNames.end(), name);
  if (motion == kMotionNames.end()) {
    const auto* const type = std::find(kStepNames.begin(), kStepNames.end(), name);
    require(type != kStepNames.end() && name != "move");
    step.type = static_cast<Step::Type>(type - kStepNames.begin());
    if (!written.attr("in_turn")) return step;
    step.number_in_turn = written.attr("in_turn").integer();
    const Shard* const share = partial_shard(schedule, step, layouts);
    require(share != nullptr &&
            (step.staging_block || step.staging.size() >= bytes_of(*share, layouts)));
    return step;
  }
  step.type = Step::Type::kMove;
  step.move = {static_cast<Motion>(motion - kMotionNames.begin()),
               schedule.shards[step.shards.front()].layout,
               schedule.shards[step.shards.back()].layout};
  require(layouts[step.move.from].shape == layouts[step.move.to].shape);
  if (step.move.is_named()) {
    require(layouts[step.move.from].mesh == layouts[step.move.to].mesh);
    step.move.axis = static_cast<int64_t>(
        index_below(written.attr("axis"), layouts.mesh_of(step.move.to).shape.size()));
  }
  // Chunks that lay within each other for the typical extents may not do so for these.
  if (step.staging_block && step.move.motion == Motion::kLocal &&
      most_received(layouts, step.move) != 0) {
    step.move.motion = Motion::kPointToPoint;
  }
  return step;
}

// Lays out the arena's second part, now that the sizes are known.
void place_blocks(Schedule& schedule, Layouts& layouts) {
  std::vector<packing::PackItem> items;
  items.reserve(schedule.blocks.size());
  for (const Range steps : schedule.blocks)
    items.push_back({0, schedule.alignment, {{steps.start, steps.stop}}});
  for (const Shard& shard : schedule.shards) {
    if (shard.block)
      items[*shard.block].bytes = std::max(items[*shard.block].bytes, bytes_of(shard, layouts));
  }
  Router router(layouts);
  for (const Step& step : schedule.steps) {
    if (step.staging_block)
      items[*step.staging_block].bytes = staging_bytes(schedule, step, layouts, router);
  }
  const packing::Packing packed = packing::pack(items, {.effort = 0});
  const auto offset_of = [&](size_t block) { return schedule.fixed_bytes + packed.offsets[block]; };
  for (Shard& shard : schedule.shards) {
    if (shard.block) shard.offset = offset_of(*shard.block);
  }
  for (Step& step : schedule.steps) {
    if (const auto block = step.staging_block)
      step.staging = {offset_of(*block), offset_of(*block) + items[*block].bytes};
  }
  schedule.arena_bytes += packed.height;
}

}  // namespace

Node write_schedule(const Schedule& schedule, const Layouts& layouts) {
  Nodes meshes;
  Nodes shards;
  Nodes steps;
  for (const Mesh& mesh : layouts.meshes()) {
    meshes.push_back(
        map({{"shape", integer_list(mesh.shape)}, {"devices", integer_list(mesh.devices)}}));
  }
  for (const Shard& shard : schedule.shards) shards.push_back(write_shard(shard, layouts));
  for (const Step& step : schedule.steps) steps.push_back(write_step(step));
  Nodes slots;
  Nodes blocks;
  for (const Slot& slot : schedule.slots) slots.push_back(str(slot.dtype.name()));
  for (const Range block : schedule.blocks) blocks.push_back(pair(block));
  const bool is_limited = !blocks.empty() && schedule.most_bytes;
  return map({{"arena_bytes", integer(schedule.fixed_bytes)},
              {"meshes", list(meshes)},
              {"shards", list(shards)},
              {"steps", list(steps)},
              {"slots", list_or_none(slots)},
              {"constants", list_or_none(schedule.constants)},
              {"blocks", list_or_none(blocks)},
              {"alignment", integer(schedule.alignment)},
              {"most_bytes", is_limited ? integer(*schedule.most_bytes) : Node()},
              {"checks", list_or_none(schedule.checks)}});
}

Node artifact_with_schedule(Node written) {
  const Node blobs = written.attr("constants");
  if (!blobs) return map({{"files", map()}, {kScheduleKey, written}});
  Nodes places;
  int64_t start = 0;
  for (const Node blob : blobs) {
    places.push_back(pair({start, start + std::ssize(blob.text())}));
    start += std::ssize(blob.text());
  }
  return map({{"files", map({{kWeightsFile, joined_text(blobs.operands())}})},
              {kScheduleKey, written.with_attr("constants", list(places))}});
}

Node schedule_in(Node program) {
  return program.is<Module>() ? global_infos(program, kScheduleKey)[0] : program.attr(kScheduleKey);
}

std::vector<std::string_view> constants_in(Node program) {
  const std::string_view file = program.attr("files").attr(kWeightsFile).text();
  std::vector<std::string_view> constants;
  for (const Node constant : schedule_in(program).attr("constants")) {
    if (constant.is<Blob>()) {
      constants.push_back(constant.text());
      continue;
    }
    const Range place = range_from(constant);
    if (place.start < 0 || place.start > place.stop || place.stop > std::ssize(file))
      throw Error({}, fmt::format("'{}' is too short: build the program again", kWeightsFile));
    constants.push_back(file.substr(place.start, place.size()));
  }
  return constants;
}

int64_t ranks_needed(Node written) {
  int64_t ranks = 1;
  for (const Node mesh : written.attr("meshes")) {
    for (const Node device : mesh.attr("devices"))
      ranks = std::max(ranks, static_cast<int64_t>(index_below(device, kMostDevices)) + 1);
  }
  return ranks;
}

Schedule read_schedule(Node written, std::span<const int64_t> extents, Layouts& layouts) {
  for (const Node check : written.attr("checks")) {
    if (value_of(check[0], extents) == 0)
      throw Error({}, fmt::format("assertion failed: {}", check[1].text()));
  }
  Schedule schedule;
  schedule.arena_bytes = schedule.fixed_bytes = written.attr("arena_bytes").integer();
  schedule.alignment = written.attr("alignment").integer();
  for (const Node mesh : written.attr("meshes")) {
    layouts.add(checked_mesh(mesh.attr("shape").integers(), mesh.attr("devices").integers()));
  }
  for (const Node slot : written.attr("slots"))
    schedule.slots.push_back({DType::parse(slot.text()).value_or(kVoid)});
  for (const Node block : written.attr("blocks")) schedule.blocks.push_back(range_from(block));
  for (const Node shard : written.attr("shards"))
    schedule.shards.push_back(read_shard(shard, extents, schedule, layouts));
  for (const Node step : written.attr("steps"))
    schedule.steps.push_back(read_step(step, schedule, layouts));
  if (schedule.blocks.empty()) return schedule;
  require(schedule.alignment > 0);
  place_blocks(schedule, layouts);
  if (const Node limit = written.attr("most_bytes");
      limit && schedule.arena_bytes > limit.integer()) {
    throw Error({}, fmt::format("with these inputs a device's shards take {} bytes, and the limit "
                                "is {}; shard.typical says which extents to plan for",
                                schedule.arena_bytes, limit.integer()));
  }
  return schedule;
}

const Shard* partial_shard(const Schedule& schedule, const Step& step, const Layouts& layouts) {
  for (const size_t shard : step.shards) {
    if (layouts[schedule.shards[shard].layout].partial != 0) return &schedule.shards[shard];
  }
  return nullptr;
}

int64_t bytes_of(const Shard& shard, const Layouts& layouts) {
  return layouts.largest(shard.layout) * shard.dtype.bytes();
}

int64_t staging_bytes(const Schedule& schedule, const Step& step, const Layouts& layouts,
                      Router& router) {
  if (step.type == Step::Type::kMove)
    return router.staging(step.move) * schedule.shards[step.shards[0]].dtype.bytes();
  return step.number_in_turn ? bytes_of(*partial_shard(schedule, step, layouts), layouts) : 0;
}

double predicted_bytes(const Schedule& schedule, const Layouts& layouts) {
  std::vector<double> bytes(kMostDevices);
  for (const Step& step : schedule.steps) {
    if (!step.communicates()) continue;
    const auto width = static_cast<double>(schedule.shards[step.shards[0]].dtype.bytes());
    const std::vector<double> elements = elements_received(layouts, step.move);
    for (size_t position = 0; position < elements.size(); ++position) {
      bytes[layouts.mesh_of(step.move.to).devices[position]] += elements[position] * width;
    }
  }
  return *std::max_element(bytes.begin(), bytes.end());
}

}  // namespace tenon::device_mesh
