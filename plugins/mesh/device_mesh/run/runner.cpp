#include "device_mesh/run/runner.hpp"

#include <fmt/core.h>

#include <cmath>
#include <tenon/draft/large_files.hpp>
#include <tenon/scalars.hpp>

namespace tenon::device_mesh {

Runner::Runner(Node program, LocalDevice& local, Job& job)
    : written_(schedule_in(program)),
      constants_(constants_in(program)),
      local_(local),
      memory_(local.memory()),
      job_(job) {
  metric("mesh.devices", static_cast<double>(ranks_needed(written_)));
  // With no symbols, what is wrong with the schedule shows at once.
  if (!written_.attr("blocks") && !written_.attr("checks")) lay_out({});
}

// A run in which a split minimum or maximum meets a NaN is repeated, with those taken in turn.
void Runner::run(const TenonArguments& arguments) {
  const Shape extents(arguments.extents, arguments.extents + arguments.extent_count);
  if (extents != extents_) lay_out(extents);
  bytes_received_.clear();
  if (!follow(arguments, false)) follow(arguments, true);
}

void Runner::lay_out(const Shape& extents) {
  extents_.reset();
  under_way_.clear();
  movements_.clear();
  layouts_ = {};
  try {
    schedule_ = read_schedule(written_, extents, layouts_);
    find_resident_inputs();
  } catch (const Error&) {
    job_.agree_to_end();  // all processes fail alike
    throw;
  }
  job_.is_in_step = false;
  allocate_arenas();
  // All processes form the groups, also those that are in none.
  for (const Step& step : schedule_.steps) {
    if (step.move.is_named()) job_.split(layouts_, layouts_[step.move.to].mesh, step.move.axis);
  }
  movements_ = std::vector<std::optional<Movement>>(schedule_.steps.size());
  bound_.assign(schedule_.steps.size(), nullptr);
  metric("mesh.bytes_predicted", predicted_bytes(schedule_, layouts_));
  metric("mesh.arena_bytes", static_cast<double>(schedule_.arena_bytes));
  extents_ = extents;
}

// The fixed part is made once, so that the weights stay when the extents change.
void Runner::allocate_arenas() {
  const int64_t varying = schedule_.arena_bytes - schedule_.fixed_bytes;
  const int64_t room = std::exchange(varying_room_, 0);
  for (int64_t id = job_.local_ranks().start; id < job_.local_ranks().stop; ++id) {
    const auto has_it = [&](const Mesh& mesh) { return mesh.position_of(id) >= 0; };
    if (std::ranges::none_of(layouts_.meshes(), has_it)) continue;
    Rank& rank = ranks_.try_emplace(id, Rank{id, {}, {}}).first->second;
    if (!rank.fixed_part) rank.fixed_part = memory_.allocate(schedule_.fixed_bytes);
    if (varying <= room) continue;
    rank.varying_part.reset();
    rank.varying_part = memory_.allocate(varying);
  }
  varying_room_ = std::max(room, varying);
}

void Runner::find_resident_inputs() {
  is_resident_.assign(schedule_.steps.size(), false);
  for (const Node name : option("resident")) {
    bool is_known = name.text() == "*";
    for (size_t index = 0; index < schedule_.steps.size(); ++index) {
      if (schedule_.steps[index].type != Step::Type::kLoad) continue;
      if (name.text() == "*" || name.text() == shard_of(index).name)
        is_known = is_resident_[index] = true;
    }
    if (!is_known)
      throw Error({},
                  fmt::format("'{}' is to be resident, but no such input is loaded", name.text()));
  }
}

const Shard& Runner::shard_of(size_t step) const {
  return schedule_.shards[schedule_.steps[step].shards[0]];
}

char* Runner::address(int64_t rank, int64_t offset) const {
  const Rank& own = ranks_.at(rank);
  if (offset < schedule_.fixed_bytes || schedule_.arena_bytes == schedule_.fixed_bytes)
    return own.fixed_part.get() + offset;
  return own.varying_part.get() + (offset - schedule_.fixed_bytes);
}

// Without a box if the rank is not in the shard's mesh.
Tile Runner::tile_of(const Shard& shard, int64_t rank) const {
  const int64_t position = layouts_.mesh_of(shard.layout).position_of(rank);
  const BoxView box = position >= 0 ? layouts_.box(shard.layout, position) : BoxView();
  char* const data = ranks_.contains(rank) ? address(rank, shard.offset) : nullptr;
  return {data, memory_.is_on_host(), {box.begin(), box.end()}};
}

Tile Runner::whole(size_t step, const void* data) const {
  Tile tile{static_cast<char*>(const_cast<void*>(data))};
  for (const int64_t extent : layouts_[shard_of(step).layout].shape)
    tile.box.push_back({0, extent});
  return tile;
}

Tile Runner::parameter(size_t step, const TenonArguments& arguments) const {
  const auto param = static_cast<uint64_t>(schedule_.steps[step].number);
  const Shape& shape = layouts_[shard_of(step).layout].shape;
  const DLTensor* const tensor =
      param < arguments.tensor_count ? &arguments.tensors[param] : nullptr;
  if (tensor == nullptr || shape != Shape(tensor->shape, tensor->shape + tensor->ndim) ||
      tensor->dtype.bits != shard_of(step).dtype.bits) {
    throw Error({}, fmt::format("the mesh schedule's '{}' is no parameter of the program",
                                shard_of(step).name));
  }
  return whole(step, tensor->data);
}

// False if the results are not to be trusted, as some device met a NaN.
bool Runner::follow(const TenonArguments& arguments, bool takes_turns) {
  job_.is_in_step = false;
  failure_.reset();
  has_met_nan_ = false;
  for (size_t index = 0; index < schedule_.steps.size(); ++index) {
    finish_moves_awaited_by(index);
    const Step& step = schedule_.steps[index];
    if (step.runs_once && has_constants_) continue;
    switch (step.type) {
      case Step::Type::kLoad: load(index, parameter(index, arguments)); break;
      case Step::Type::kConstant: load_constant(index); break;
      case Step::Type::kCompute: compute(index, takes_turns); break;
      case Step::Type::kMove: move(index); break;
      case Step::Type::kStore: store(index, parameter(index, arguments)); break;
    }
  }
  finish_moves_awaited_by(SIZE_MAX);
  memory_.wait();
  return conclude();
}

void Runner::load(size_t step, const Tile& from) {
  if (std::exchange(bound_[step], from.data) == from.data && is_resident_[step]) return;
  const Shard& shard = shard_of(step);
  const Layout& layout = layouts_[shard.layout];
  const Mesh& mesh = layouts_.mesh_of(shard.layout);
  for (const auto& [id, rank] : ranks_) {
    const int64_t position = mesh.position_of(id);
    if (position < 0) continue;
    const Tile to = tile_of(shard, id);
    if (mesh.agree(position, 0, layout.partial)) {
      memory_.copy(from, to, to.box, shard.dtype.bytes());
    } else {
      memory_.fill_with_identity(to.data, volume(to.box), shard.dtype, layout.reduction);
    }
  }
}

// Some rows at a time, so that a mapped file's pages can be given back in between.
void Runner::load_constant(size_t step) {
  constexpr int64_t kBytesAtOnce = 1 << 20;
  const Shard& shard = shard_of(step);
  const auto number = static_cast<size_t>(schedule_.steps[step].number);
  const std::string_view bytes = number < constants_.size() ? constants_[number] : "";
  const Tile from = whole(step, bytes.data());
  if (std::ssize(bytes) != volume(from.box) * shard.dtype.bytes())
    throw Error({}, "the mesh's weights do not match its schedule: build the program again");
  if (bytes.empty()) return;
  const int64_t row_count = from.box.empty() ? 1 : from.box[0].size();
  const int64_t row_bytes = std::ssize(bytes) / row_count;
  const int64_t stride = std::max<int64_t>(kBytesAtOnce / row_bytes, 1);
  for (int64_t row = 0; row < row_count; row += stride) {
    for (const auto& [id, rank] : ranks_) {
      if (layouts_.mesh_of(shard.layout).position_of(id) < 0) continue;
      const Tile to = tile_of(shard, id);
      Box box = to.box;
      if (!box.empty()) box[0] = box[0].meet({row, row + stride});
      memory_.copy(from, to, box, shard.dtype.bytes());
    }
    if (schedule_.steps[step].runs_once)
      read_in_pieces(bytes.substr(row * row_bytes, stride * row_bytes), [](std::string_view) {});
  }
}

void Runner::compute(size_t index, bool takes_turns) {
  const Step& step = schedule_.steps[index];
  const Shard* const share =
      step.number_in_turn ? partial_shard(schedule_, step, layouts_) : nullptr;
  if (share != nullptr && takes_turns) return compute_in_turn(index, *share);
  for (const auto& [id, rank] : ranks_) {
    if (layouts_.mesh_of(shard_of(index).layout).position_of(id) < 0) continue;
    run_case(index, step.number, rank);
    has_met_nan_ = has_met_nan_ || (share != nullptr && holds_nan(*share, id));
  }
  if (!under_way_.empty()) job_.advance();
}

// After a failure a process computes no more, but still joins each collective, with zeros.
void Runner::run_case(size_t index, int64_t number, const Rank& rank) {
  if (failure_) return;
  const Step& step = schedule_.steps[index];
  const int64_t position = layouts_.mesh_of(shard_of(index).layout).position_of(rank.id);
  Shape numbers{number, position};
  if (extents_) numbers.insert(numbers.end(), extents_->begin(), extents_->end());
  std::vector<LocalDevice::Argument> shards;
  shards.reserve(schedule_.slots.size());
  for (const Slot& slot : schedule_.slots) shards.push_back({rank.fixed_part.get(), slot.dtype, 0});
  for (size_t operand = 0; operand < step.slots.size(); ++operand) {
    const Shard& shard = schedule_.shards[step.shards[operand]];
    shards[step.slots[operand]] = {address(rank.id, shard.offset), shard.dtype,
                                   volume(layouts_.box(shard.layout, position))};
  }
  const TenonStatus status = schedule_.slots.empty()
                                 ? local_.compute_in_arena(number, position, rank.fixed_part.get(),
                                                           schedule_.fixed_bytes + 1)
                                 : local_.compute(std::move(numbers), shards);
  if (status == TENON_OK) return;
  const auto later_steps = static_cast<int64_t>(schedule_.steps.size() - index);
  failure_ = {static_cast<double>((later_steps << 20) - rank.id),
              fmt::format("device {} failed:\n  {}", rank.id, last_failure())};
  has_constants_ = false;
  finish_moves_awaited_by(SIZE_MAX);
  memory_.fill_with_identity(rank.fixed_part.get(), schedule_.fixed_bytes, kUInt8,
                             TENON_REDUCE_SUM);
  memory_.fill_with_identity(rank.varying_part.get(), varying_room_, kUInt8, TENON_REDUCE_SUM);
}

bool Runner::holds_nan(const Shard& share, int64_t rank) const {
  const Tile own = tile_of(share, rank);
  const int64_t width = share.dtype.bytes();
  std::vector<char> bytes(volume(own.box) * width);
  memory_.copy(own, {bytes.data(), true, own.box}, own.box, width);
  memory_.wait();
  for (size_t at = 0; at < bytes.size(); at += width) {
    if (std::isnan(load_number(&bytes[at], share.dtype))) return true;
  }
  return false;
}

// Each device goes on from the result so far, while the others' shares are the identity.
void Runner::compute_in_turn(size_t index, const Shard& share) {
  const Layout& layout = layouts_[share.layout];
  const Mesh& mesh = layouts_.mesh_of(share.layout);
  for (const int64_t turn : mesh.group(0, layout.partial)) {
    for (int64_t axis = 0; axis < mesh.rank(); ++axis) {
      if ((layout.partial & only(axis)) != 0) reduce_in_place(index, share, axis);
    }
    for (const auto& [id, rank] : ranks_) {
      const int64_t position = mesh.position_of(id);
      if (position < 0) continue;
      if (mesh.agree(position, turn, layout.partial)) {
        run_case(index, schedule_.steps[index].number_in_turn.value_or(0), rank);
      } else {
        const Tile own = tile_of(share, id);
        memory_.fill_with_identity(own.data, volume(own.box), share.dtype, layout.reduction);
      }
    }
  }
}

void Runner::reduce_in_place(size_t index, const Shard& share, int64_t axis) {
  const Move move{Motion::kAllReduce, share.layout, share.layout, axis};
  Movement movement(layouts_, move, share.dtype, job_, memory_, [&](int64_t rank) {
    const Tile own = tile_of(share, rank);
    const Tile copy{address(rank, schedule_.steps[index].staging.start), own.is_on_host, own.box};
    memory_.copy(own, copy, own.box, share.dtype.bytes());
    return Transfer::Ends{copy, own, std::nullopt};
  });
  movement.run();
  movement.count_into(bytes_received_);
  memory_.wait();  // before its messages are freed
}

void Runner::move(size_t index) {
  const Step& step = schedule_.steps[index];
  std::optional<Movement>& movement = movements_[index];
  if (!movement) {
    movement.emplace(layouts_, step.move, shard_of(index).dtype, job_, memory_, [&](int64_t rank) {
      return Transfer::Ends{tile_of(shard_of(index), rank),
                            tile_of(schedule_.shards[step.shards.back()], rank),
                            std::span(address(rank, step.staging.start), step.staging.size())};
    });
  }
  if (!step.is_saving) movement->count_into(bytes_received_);
  if (!step.awaited_by) return movement->run();
  movement->start();
  under_way_.emplace(*step.awaited_by, &*movement);
}

void Runner::finish_moves_awaited_by(size_t step) {
  while (!under_way_.empty() && under_way_.begin()->first <= step)
    under_way_.extract(under_way_.begin()).mapped()->finish();
}

void Runner::store(size_t step, const Tile& to) {
  const Shard& shard = shard_of(step);
  std::optional<Movement>& movement = movements_[step];
  if (std::exchange(bound_[step], to.data) != to.data || !movement) {
    const Layout on_first_device =
        Layout::replicated(layouts_.add(Mesh({1}, {0})), layouts_[shard.layout].shape);
    const Move gather{Motion::kPointToPoint, shard.layout, layouts_.add(on_first_device)};
    movement.emplace(layouts_, gather, shard.dtype, job_, memory_, [&](int64_t rank) {
      return Transfer::Ends{tile_of(shard, rank), to, std::nullopt};
    });
  }
  movement->run();
}

// All processes learn the traffic, and the first failure if there was one. A NaN comes before any
// failure, which it may have caused.
bool Runner::conclude() {
  constexpr size_t kLongestMessage = 4096;
  constexpr double kMetNan = HUGE_VAL;
  std::vector<double> own{has_met_nan_ ? kMetNan : failure_ ? failure_->precedence : 0, 0};
  for (const auto& [rank, bytes] : bytes_received_) own[1] = std::max(own[1], bytes);
  const std::vector<double> all = job_.maximum(own, kFloat64);
  has_constants_ = all[0] == 0;
  if (all[0] != 0) std::ranges::fill(bound_, nullptr);
  if (all[0] == kMetNan) return false;
  std::vector<char> message;
  if (all[0] != 0) {
    if (failure_ && all[0] == own[0])
      message.assign(failure_->message.begin(), failure_->message.end());
    message.resize(kLongestMessage);
    message = job_.maximum(message, kUInt8);
    message.back() = 0;
  }
  job_.agree_to_end();
  if (!message.empty()) throw Error({}, message.data());
  metric("mesh.bytes_received", all[1]);
  return true;
}

}  // namespace tenon::device_mesh
