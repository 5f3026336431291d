// The plugin's kinds: checked views of their operands, and their meaning in `simt.*` primitives.
#pragma once

#include <string_view>
#include <tenon/sdk.hpp>

#include <tenon/draft/gpu_kernels.hpp>
#include <tenon/draft/launch_plan.hpp>

namespace tenon::cuda {

inline constexpr std::string_view kFillFragment = "cuda.fill_fragment";
inline constexpr std::string_view kLoadMatrix = "cuda.load_matrix";
inline constexpr std::string_view kStoreMatrix = "cuda.store_matrix";
inline constexpr std::string_view kWmma = "cuda.wmma";
inline constexpr std::string_view kMma = "cuda.mma";
inline constexpr std::string_view kLdmatrix = "cuda.ldmatrix";
inline constexpr std::string_view kCpAsync = "cuda.cp_async";
inline constexpr std::string_view kCommitGroup = "cuda.commit_group";
inline constexpr std::string_view kWaitGroup = "cuda.wait_group";
inline constexpr std::string_view kShuffle = "cuda.shuffle";
inline constexpr std::string_view kShuffleUp = "cuda.shuffle_up";
inline constexpr std::string_view kShuffleDown = "cuda.shuffle_down";
using gpu::kShuffleXor;
inline constexpr std::string_view kActiveMask = "cuda.active_mask";

using gpu::kLaunch;

inline DType pointee(Node pointer) { return PointerType(pointer.type()).element().dtype(); }

// The operands that filling, loading and storing a fragment start with.
struct Fragment {
  explicit Fragment(Node use);

  Node data;
  std::string_view role;  // matrix_a, matrix_b or accumulator
  int m;
  int n;
  int k;
  int rows;
  int columns;
  bool is_row_major = true;  // in memory, for a load or a store
};

// mma.sync of the shape m16n8kK, with A row-major and B column-major.
struct Mma {
  explicit Mma(Node node);

  int k;
  DType a;
  DType b;
  DType c;
};

// The element in which the offsets of ldmatrix and cp.async count.
DType offset_unit(Node node, Node pointer);
void check_ldmatrix(Node node);
void check_cp_async(Node node);

Node expand_fill_fragment(Node node);
Node expand_matrix_transfer(Node node);
Node expand_wmma(Node node);
Node expand_mma(Node node);
Node expand_ldmatrix(Node node);
Node expand_cp_async(Node node);
Node expand_commit_group(Node node);
Node expand_wait_group(Node node);
Node expand_shuffle(Node node);
Node expand_active_mask(Node node);
Node expand_launch(Node node);

}  // namespace tenon::cuda
