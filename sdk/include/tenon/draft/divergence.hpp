// Which values may differ between the threads of a block.
#pragma once

#include <tenon/draft/gpu_kernels.hpp>
#include <tenon/effects.hpp>

namespace tenon::gpu {

class Divergence {
 public:
  // `effects` must know the kernel's pointer variables, and outlive this.
  Divergence(const Kernel& kernel, Effects& effects);

  [[nodiscard]] bool varies(Node value) const;

  // Whether the threads may take different ways through a loop or a branch.
  [[nodiscard]] bool splits(Node construct) const;

 private:
  void spread(Node node, bool is_split);

  Effects& effects_;
  NodeSet varying_;
  NodeSet written_;
};

}  // namespace tenon::gpu
