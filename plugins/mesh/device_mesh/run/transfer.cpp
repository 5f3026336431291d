#include "device_mesh/run/transfer.hpp"

#include <cstring>
#include <tenon/call.hpp>

#include <tenon/draft/collective_reductions.hpp>

namespace tenon::device_mesh {
namespace {

Box to_box(BoxView view) { return {view.begin(), view.end()}; }

char* corner_of(const Tile& tile, const Box& box, int64_t width) {
  int64_t offset = 0;
  for (size_t dim = 0; dim < box.size(); ++dim) {
    offset = offset * tile.box[dim].size() + box[dim].start - tile.box[dim].start;
  }
  return tile.data + offset * width;
}

bool is_one_run(const Box& box, const Box& within) {
  size_t dim = 0;
  while (dim < box.size() && box[dim].size() == 1) ++dim;
  return dim == box.size() || std::equal(box.begin() + static_cast<ptrdiff_t>(dim) + 1, box.end(),
                                         within.begin() + static_cast<ptrdiff_t>(dim) + 1);
}

void copy_rows(const char* from, char* to, BoxView box, BoxView from_box, BoxView to_box,
               int64_t width) {
  const int64_t row = volume(box.subspan(1)) * width;
  const int64_t from_stride = volume(from_box.subspan(1)) * width;
  const int64_t to_stride = volume(to_box.subspan(1)) * width;
  if (row == from_stride && row == to_stride) {
    std::memcpy(to, from, row * box[0].size());
    return;
  }
  for (int64_t index = 0; index < box[0].size(); ++index, from += from_stride, to += to_stride) {
    copy_rows(from, to, box.subspan(1), from_box.subspan(1), to_box.subspan(1), width);
  }
}

}  // namespace

void copy_box(const Tile& from, const Tile& to, const Box& box, int64_t width) {
  if (box.empty()) {
    std::memcpy(to.data, from.data, width);
  } else if (volume(box) != 0) {
    copy_rows(corner_of(from, box, width), corner_of(to, box, width), box, from.box, to.box, width);
  }
}

Transfer::Transfer(const Layouts& layouts, const Move& move, DType dtype, int64_t device,
                   char* source, char* target, std::optional<std::span<char>> staging)
    : motion_(move.motion),
      reduction_(layouts[move.reduces() ? move.from : move.to].reduction),
      dtype_(dtype),
      device_(device),
      source_{source, {}},
      target_{target, {}},
      staging_(staging) {
  add_pieces(layouts, move);
  if (move.is_named()) {
    sends_ = messages(outgoing_, source_, packed_);
    receives_ = messages(incoming_, target_, unpacked_);
    return;
  }
  for (const Piece& piece : outgoing_) sends_.push_back(messages({piece}, source_, packed_)[0]);
  for (const Piece& piece : incoming_)
    receives_.push_back(messages({piece}, target_, unpacked_)[0]);
}

void Transfer::add_pieces(const Layouts& layouts, const Move& move) {
  const Mesh& sources = layouts.mesh_of(move.from);
  const Mesh& targets = layouts.mesh_of(move.to);
  const int64_t as_source = sources.position_of(device_);
  const int64_t as_target = targets.position_of(device_);
  if (as_source >= 0) source_.box = to_box(layouts.box(move.from, as_source));
  if (as_target >= 0) target_.box = to_box(layouts.box(move.to, as_target));
  const Exchange exchange(layouts, move.from, move.to);
  if (move.is_named()) {
    const auto piece = [&](int64_t source, int64_t target) {
      if (move.reduces()) return to_box(layouts.box(move.to, target));
      return exchange.piece(source, target).value_or(Box(source_.box.size()));
    };
    const bool sends_each = motion_ == Motion::kAllToAll || motion_ == Motion::kReduceScatter;
    for (const int64_t member : sources.group(as_source, only(move.axis))) {
      const bool is_own = member == as_source;
      if (sends_each || is_own)
        outgoing_.push_back({sources.devices[member], piece(as_source, member)});
      if (!move.reduces() || is_own)
        incoming_.push_back({sources.devices[member], piece(member, as_target)});
    }
    return;
  }
  starts_as_identity_ = as_target >= 0 && exchange.becomes_partial();
  if (as_source >= 0 && as_target >= 0) kept_ = exchange.piece(as_source, as_target);
  if (motion_ == Motion::kLocal) return;
  for (int64_t target = 0; as_source >= 0 && target < targets.size(); ++target) {
    const auto box = target == as_target ? std::nullopt : exchange.piece(as_source, target);
    if (box) outgoing_.push_back({targets.devices[target], *box});
  }
  for (int64_t source = 0; as_target >= 0 && source < sources.size(); ++source) {
    const auto box = source == as_source ? std::nullopt : exchange.piece(source, as_target);
    if (box) incoming_.push_back({sources.devices[source], *box});
  }
}

char* Transfer::stage(int64_t bytes) {
  if (!staging_) return own_memory_.emplace_back(bytes).data();
  if (bytes > std::ssize(*staging_))
    throw Error({}, "the mesh schedule leaves too little room for messages");
  return std::exchange(*staging_, staging_->subspan(bytes)).data();
}

// End to end: where the pieces already are, if they lie so.
std::vector<TenonMessage> Transfer::messages(const std::vector<Piece>& pieces, const Tile& within,
                                             std::vector<Tile>& staged) {
  const int64_t width = dtype_.bytes();
  char* next = within.data;
  int64_t total = 0;
  bool is_in_place = true;
  for (const Piece& piece : pieces) {
    if (volume(piece.box) == 0) continue;
    char* const corner = corner_of(within, piece.box, width);
    if (total == 0) next = corner;
    is_in_place = is_in_place && corner == next + total && is_one_run(piece.box, within.box);
    total += volume(piece.box) * width;
  }
  if (!is_in_place) next = stage(total);
  std::vector<TenonMessage> result;
  for (const Piece& piece : pieces) {
    if (!is_in_place) staged.push_back({next, piece.box});
    result.push_back({piece.peer, next, static_cast<uint64_t>(volume(piece.box) * width)});
    next += result.back().bytes;
  }
  return result;
}

void Transfer::pack() const {
  if (starts_as_identity_)
    collective::fill_with_identity(target_.data, volume(target_.box), dtype_, reduction_);
  for (const Tile& tile : packed_) copy_box(source_, tile, tile.box, dtype_.bytes());
}

TenonCollective Transfer::part(int64_t partition) const {
  const DLDataType dtype{static_cast<uint8_t>(dtype_.code), static_cast<uint8_t>(dtype_.bits), 1};
  return {sizeof(TenonCollective),
          device_,
          static_cast<int64_t>(motion_),
          partition,
          reduction_,
          dtype,
          sends_.data(),
          sends_.size(),
          receives_.data(),
          receives_.size()};
}

void Transfer::unpack() const {
  if (kept_) copy_box(source_, target_, *kept_, dtype_.bytes());
  for (const Tile& tile : unpacked_) copy_box(tile, target_, tile.box, dtype_.bytes());
}

}  // namespace tenon::device_mesh
