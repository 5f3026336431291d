// How a tensor gets from one layout to another, and what that costs.
#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <unordered_map>

#include "device_mesh/layout.hpp"

namespace tenon::device_mesh {

// The first five are the collectives of tenon/draft/collectives.h.
enum class Motion { kAllGather, kAllToAll, kReduceScatter, kAllReduce, kPointToPoint, kLocal };
inline constexpr std::array<std::string_view, 6> kMotionNames{
    "all_gather", "all_to_all", "reduce_scatter", "all_reduce", "point_to_point", "slice"};

struct Move {
  Motion motion = Motion::kLocal;
  LayoutId from = 0;
  LayoutId to = 0;
  int64_t axis = 0;  // of the mesh, for a named collective

  [[nodiscard]] bool reduces() const {
    return motion == Motion::kReduceScatter || motion == Motion::kAllReduce;
  }
  [[nodiscard]] bool is_named() const { return motion < Motion::kPointToPoint; }
};

// Who gives what to whom in a move that reduces nothing. Each device takes what it wants from
// itself if it can, and else from the one owner that is nearest in the mesh.
class Exchange {
 public:
  Exchange(const Layouts& layouts, LayoutId from, LayoutId to);

  // Between positions in the two meshes. Nothing if it would be empty.
  [[nodiscard]] std::optional<Box> piece(int64_t source, int64_t target) const;

  // The elements that each target gets from other devices.
  [[nodiscard]] std::vector<double> lacking() const;

  // Whether the targets hold the reduction's identity wherever no piece falls.
  [[nodiscard]] bool becomes_partial() const { return (kept_apart_ | first_only_) != 0; }

 private:
  const Layouts& layouts_;
  LayoutId from_;
  LayoutId to_;
  const Mesh& sources_;
  const Mesh& targets_;
  AxisSet copies_;          // the axes that do not cut the source
  AxisSet kept_apart_ = 0;  // become partial, and each device keeps its own chunk
  AxisSet first_only_ = 0;  // become partial, and the first device takes all
};

// The elements that each position of the target's mesh receives.
std::vector<double> elements_received(const Layouts& layouts, const Move& move);
double most_received(const Layouts& layouts, const Move& move);

struct Route {
  std::vector<Move> moves;
  double elements = 0;  // the most that a device receives, summed over the moves
};

class Router {
 public:
  explicit Router(Layouts& layouts) : layouts_(layouts) {}

  const Route& route(LayoutId from, LayoutId to);

  // The most elements that a device must set aside to pack and unpack the move's messages.
  int64_t staging(const Move& move);

 private:
  Route find(LayoutId from, LayoutId to);
  Route through(const Move& move, LayoutId to);
  [[nodiscard]] Move named(LayoutId from, LayoutId to) const;

  Layouts& layouts_;
  std::unordered_map<uint64_t, Route> routes_;
  std::unordered_map<uint64_t, double> reductions_;
  std::unordered_map<uint64_t, int64_t> stagings_;
};

}  // namespace tenon::device_mesh
