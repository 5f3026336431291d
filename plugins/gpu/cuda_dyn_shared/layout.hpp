// Places storages in the one region. The packer deals in integers, so what is kept of its plan is
// the order: each storage lies just above those before it that it conflicts with, whatever their
// sizes are. With symbolic sizes, the order that does best over a range of extents is taken.
#pragma once

#include <map>

#include "cuda_dyn_shared/hazards.hpp"

namespace tenon::cuda_dyn_shared {

struct Layout {
  std::vector<size_t> order;
  std::vector<std::vector<size_t>> below;  // for each storage, those that it must lie above
  double cost = 0;                         // the mean height, relative to the sum of the sizes
};

class Placer {
 public:
  // `merged` lists the storages that go into the region.
  Placer(const Flow& flow, const Liveness& liveness, std::vector<size_t> merged);

  const Layout& place(const packing::Conflicts& conflicts, double effort);

  // With each symbol at the value of the option `extent`.
  [[nodiscard]] int64_t height(const Layout& layout) const {
    return stack(layout, samples_[0]).height;
  }
  [[nodiscard]] int64_t bytes(size_t storage) const { return samples_[0][storage]; }
  void report(std::string_view title, const Layout& layout, int64_t capacity) const;

 private:
  using Sizes = std::vector<int64_t>;

  [[nodiscard]] std::vector<packing::PackItem> items(const Sizes& sizes) const;
  [[nodiscard]] packing::Packing stack(const Layout& layout, const Sizes& sizes) const;
  [[nodiscard]] Layout layout_for(const Sizes& sizes, const packing::Conflicts& conflicts,
                                  double effort) const;

  const Flow& flow_;
  const Liveness& liveness_;
  std::vector<size_t> merged_;
  std::vector<Sizes> samples_;
  std::map<std::pair<packing::Conflicts, double>, Layout> layouts_;
};

// The size with every symbol at one value.
int64_t bytes_at(Node bytes, int64_t extent);

}  // namespace tenon::cuda_dyn_shared
