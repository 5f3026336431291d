#include "device_mesh/run/transfer.hpp"

#include <tenon/call.hpp>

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

}  // namespace

Transfer::Transfer(const Layouts& layouts, const Move& move, DType dtype, int64_t device, Ends ends,
                   LocalMemory& memory, bool has_messages_on_host)
    : motion_(move.motion),
      reduction_(layouts[move.to].reduction),
      dtype_(dtype),
      device_(device),
      source_(std::move(ends.source)),
      target_(std::move(ends.target)),
      staging_(has_messages_on_host == memory.is_on_host() ? ends.staging : std::nullopt),
      memory_(memory),
      has_messages_on_host_(has_messages_on_host) {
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
  if (!staging_) {
    return has_messages_on_host_ ? own_host_memory_.emplace_back(bytes).data()
                                 : own_device_memory_.emplace_back(memory_.allocate(bytes)).get();
  }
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
  bool is_in_place = within.is_on_host == has_messages_on_host_;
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
    if (!is_in_place) staged.push_back({next, has_messages_on_host_, piece.box});
    result.push_back({piece.peer, next, static_cast<uint64_t>(volume(piece.box) * width)});
    next += result.back().bytes;
  }
  return result;
}

void Transfer::pack() const {
  if (starts_as_identity_)
    memory_.fill_with_identity(target_.data, volume(target_.box), dtype_, reduction_);
  for (const Tile& tile : packed_) memory_.copy(source_, tile, tile.box, dtype_.bytes());
}

TenonCollective Transfer::with_messages(TenonCollective part) const {
  part.sends = sends_.data();
  part.send_count = sends_.size();
  part.receives = receives_.data();
  part.receive_count = receives_.size();
  return part;
}

void Transfer::unpack() const {
  if (kept_) memory_.copy(source_, target_, *kept_, dtype_.bytes());
  for (const Tile& tile : unpacked_) memory_.copy(tile, target_, tile.box, dtype_.bytes());
}

}  // namespace tenon::device_mesh
