// One device's part in a move: what it packs, sends, receives and unpacks.
#pragma once

#include <tenon/draft/collectives.h>

#include <tenon/dtype.hpp>

#include "device_mesh/routes.hpp"

namespace tenon::device_mesh {

// A box of a tensor, compact in memory.
struct Tile {
  char* data = nullptr;
  Box box;
};

// Copies a box that lies within both.
void copy_box(const Tile& from, const Tile& to, const Box& box, int64_t width);

class Transfer {
 public:
  // `source` and `target` are the device's shards, where it has them. Messages that are not in one
  // piece there go through `staging`; with none, through memory of the transfer's own.
  Transfer(const Layouts& layouts, const Move& move, DType dtype, int64_t device, char* source,
           char* target, std::optional<std::span<char>> staging);

  void pack() const;
  [[nodiscard]] TenonCollective part(int64_t partition) const;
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
  std::vector<std::vector<char>> own_memory_;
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
