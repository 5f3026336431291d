// One device's part in a move: what it packs, sends, receives and unpacks.
#pragma once

#include <tenon/draft/collectives.h>

#include <tenon/dtype.hpp>

#include "device_mesh/routes.hpp"
#include "device_mesh/run/local_memory.hpp"

namespace tenon::device_mesh {

class Transfer {
 public:
  // The device's shards, where it has them. Messages that are not in one piece there go through
  // `staging`; with none, through memory of the transfer's own.
  struct Ends {
    Tile source;
    Tile target;
    std::optional<std::span<char>> staging;
  };

  Transfer(const Layouts& layouts, const Move& move, DType dtype, int64_t device, Ends ends,
           LocalMemory& memory, bool has_messages_on_host);

  void pack() const;
  [[nodiscard]] TenonCollective with_messages(TenonCollective part) const;
  void unpack() const;

 private:
  struct Piece {
    int64_t peer;
    Box box;
  };

  void add_pieces(const Layouts& layouts, const Move& move);
  std::vector<TenonMessage> messages(const std::vector<Piece>& pieces, const Tile& within,
                                     std::vector<Tile>& staged);
  char* stage(int64_t bytes);

  Motion motion_;
  int32_t reduction_;
  DType dtype_;
  int64_t device_;
  Tile source_;
  Tile target_;
  std::optional<std::span<char>> staging_;
  LocalMemory& memory_;
  bool has_messages_on_host_;
  std::vector<std::vector<char>> own_host_memory_;
  std::vector<std::shared_ptr<char>> own_device_memory_;
  bool starts_as_identity_ = false;
  std::optional<Box> kept_;
  std::vector<Piece> outgoing_;
  std::vector<Piece> incoming_;
  std::vector<Tile> packed_;
  std::vector<Tile> unpacked_;
  std::vector<TenonMessage> sends_;
  std::vector<TenonMessage> receives_;
};

}  // namespace tenon::device_mesh
