// Every lane holds a whole fragment, and the first one stores it.
#pragma once

#include <type_traits>

#include "cuda_fp16.h"
#include "cuda_runtime.h"

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major, mem_col_major };

template <typename Use, int kM, int kN, int kK, typename Element, typename Layout = void>
struct fragment {
  static constexpr int kRows = std::is_same_v<Use, matrix_b> ? kK : kM;
  static constexpr int kColumns = std::is_same_v<Use, matrix_a> ? kK : kN;
  static constexpr layout_t kLayout =
      std::is_same_v<Layout, col_major> ? mem_col_major : mem_row_major;
  Element at[kRows][kColumns];

  void each(auto visit) {
    for (int row = 0; row < kRows; ++row) {
      for (int column = 0; column < kColumns; ++column) visit(at[row][column], row, column);
    }
  }
};

void fill_fragment(auto& to, auto value) {
  to.each([&](auto& element, int, int) { element = value; });
}

template <typename Fragment>
void load_matrix_sync(Fragment& to, const auto* from, unsigned stride,
                      layout_t layout = Fragment::kLayout) {
  to.each([&](auto& element, int r, int c) {
    element = from[layout == mem_row_major ? r * stride + c : c * stride + r];
  });
}

void store_matrix_sync(auto* to, auto& from, unsigned stride, layout_t layout) {
  if (shim::number % 32 != 0) return;
  from.each([&](auto& element, int r, int c) {
    to[layout == mem_row_major ? r * stride + c : c * stride + r] = element;
  });
}

void mma_sync(auto& d, auto& a, auto& b, auto& c) {
  d.each([&]<typename Sum>(Sum& sum, int row, int column) {
    sum = c.at[row][column];
    for (int k = 0; k < a.kColumns; ++k) sum += Sum(a.at[row][k]) * Sum(b.at[k][column]);
  });
}

}  // namespace nvcuda::wmma
