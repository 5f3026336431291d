// gpu LIBRARY KIND SIZE...: times one of tenon's kernels beside cuBLAS, cuSPARSE or a
// device-to-device copy, and prints both times in microseconds.
#include <cublas_v2.h>
#include <cuda_fp16.h>
#include <cusparse.h>

#include <random>
#include <type_traits>

#include "on_device.cuh"

namespace {

constexpr int kWarmUps = 10;
constexpr int kRounds = 9;
constexpr int kLaunchesPerRound = 20;

std::mt19937 generator(1);

template <typename Element>
std::vector<Element> random_values(size_t count) {
  std::vector<Element> values(count);
  std::uniform_real_distribution<float> real(-1, 1);
  for (Element& value : values) {
    if constexpr (std::is_integral_v<Element>) {
      value = static_cast<Element>(generator());
    } else {
      value = Element(real(generator));
    }
  }
  return values;
}

struct Times {
  double ours;
  double theirs;
};

// Median microseconds. The two take turns, so that both meet the same clocks and heat.
Times race(const std::function<void()>& ours, const std::function<void()>& theirs) {
  cudaEvent_t start = nullptr;
  cudaEvent_t stop = nullptr;
  CHECK(cudaEventCreate(&start));
  CHECK(cudaEventCreate(&stop));
  for (int launch = 0; launch < kWarmUps; ++launch) ours(), theirs();
  std::vector<double> rounds[2];
  for (int turn = 0; turn < 2 * kRounds; ++turn) {
    CHECK(cudaEventRecord(start));
    for (int launch = 0; launch < kLaunchesPerRound; ++launch) (turn % 2 == 0 ? ours : theirs)();
    CHECK(cudaEventRecord(stop));
    CHECK(cudaEventSynchronize(stop));
    float milliseconds = 0;
    CHECK(cudaEventElapsedTime(&milliseconds, start, stop));
    rounds[turn % 2].push_back(1e3 * milliseconds / kLaunchesPerRound);
  }
  CHECK(cudaEventDestroy(start));
  CHECK(cudaEventDestroy(stop));
  for (std::vector<double>& each : rounds) std::sort(each.begin(), each.end());
  return {rounds[0][kRounds / 2], rounds[1][kRounds / 2]};
}

// C[m][n] = A[m][k] B[n][k]^T. cuBLAS is column-major, so it is asked for the transpose.
template <typename Element, typename Sum>
Times product(const Model& model, int m, int n, int k) {
  constexpr bool kIsInteger = std::is_integral_v<Sum>;
  const OnDevice<Element> a(random_values<Element>(size_t(m) * k));
  const OnDevice<Element> b(random_values<Element>(size_t(n) * k));
  const OnDevice<Sum> c(size_t(m) * n);
  const OnDevice<Sum> reference(size_t(m) * n);
  const OnDevice<char> workspace(model.workspace_bytes());
  cublasHandle_t cublas = nullptr;
  CHECK(cublasCreate(&cublas));
  const auto ours = model.launcher(a.data, b.data, c.data, workspace.data);
  const auto theirs = [&] {
    const Sum one = 1;
    const Sum zero = 0;
    const cudaDataType narrow = kIsInteger ? CUDA_R_8I : CUDA_R_16F;
    CHECK(cublasGemmEx(cublas, CUBLAS_OP_T, CUBLAS_OP_N, n, m, k, &one, b.data, narrow, k, a.data,
                       narrow, k, &zero, reference.data, kIsInteger ? CUDA_R_32I : CUDA_R_32F, n,
                       kIsInteger ? CUBLAS_COMPUTE_32I : CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  };
  ours(), theirs();
  expect_close("the result", c.fetch(), reference.fetch(), kIsInteger ? 0 : 2e-4 * std::sqrt(k));
  const Times times = race(ours, theirs);
  CHECK(cublasDestroy(cublas));
  return times;
}

void softmax_of_row(float* row, int length) {
  const float peak = *std::max_element(row, row + length);
  double total = 0;
  for (int column = 0; column < length; ++column)
    total += row[column] = std::exp(row[column] - peak);
  for (int column = 0; column < length; ++column) row[column] = float(row[column] / total);
}

// Both read and write as many bytes as the copy does.
Times streaming(const Model& model, bool is_softmax, int rows, int length) {
  std::vector<float> values = random_values<float>(size_t(rows) * length);
  const OnDevice<float> x(values);
  const OnDevice<float> y(values.size());
  const OnDevice<char> workspace(model.workspace_bytes());
  if (is_softmax) {
    for (size_t start = 0; start < values.size(); start += length)
      softmax_of_row(&values[start], length);
  } else {
    for (float& value : values) value = value * std::max(value, 0.0F);
  }
  const auto ours = model.launcher(x.data, y.data, workspace.data);
  ours();
  expect_close("the result", y.fetch(), values, is_softmax ? 1e-4 / length : 1e-6);
  return race(ours,
              [&] { CHECK(cudaMemcpyAsync(y.data, x.data, x.bytes(), cudaMemcpyDeviceToDevice)); });
}

// A square CSR matrix with about `per_row` entries in a row, times a dense one of `width` columns.
Times sparse_product(const Model& model, int32_t rows, int width, int per_row) {
  std::vector<int32_t> starts{0};
  std::vector<int32_t> columns;
  for (int32_t row = 0; row < rows; ++row) {
    for (auto left = generator() % (2 * per_row + 1); left > 0; --left)
      columns.push_back(generator() % rows);
    std::sort(columns.begin() + starts.back(), columns.end());
    columns.erase(std::unique(columns.begin() + starts.back(), columns.end()), columns.end());
    starts.push_back(int32_t(columns.size()));
  }
  const int32_t entries = starts.back();
  const OnDevice<int32_t> ptr(starts);
  const OnDevice<int32_t> col(columns);
  const OnDevice<float> val(random_values<float>(entries));
  const OnDevice<float> x(random_values<float>(size_t(rows) * width));
  const OnDevice<float> y(size_t(rows) * width);
  const OnDevice<float> reference(std::vector<float>(size_t(rows) * width));
  const OnDevice<char> workspace(model.workspace_bytes(rows, entries, rows));
  const auto ours = model.launcher(ptr.data, col.data, val.data, x.data, y.data, rows, entries,
                                   rows, workspace.data);

  cusparseHandle_t cusparse = nullptr;
  cusparseSpMatDescr_t a = nullptr;
  cusparseDnMatDescr_t b = nullptr;
  cusparseDnMatDescr_t c = nullptr;
  CHECK(cusparseCreate(&cusparse));
  CHECK(cusparseCreateCsr(&a, rows, rows, entries, ptr.data, col.data, val.data, CUSPARSE_INDEX_32I,
                          CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_32F));
  CHECK(cusparseCreateDnMat(&b, rows, width, width, x.data, CUDA_R_32F, CUSPARSE_ORDER_ROW));
  CHECK(
      cusparseCreateDnMat(&c, rows, width, width, reference.data, CUDA_R_32F, CUSPARSE_ORDER_ROW));
  const float one = 1;
  const float zero = 0;
  const auto call = [&](auto function, auto last) {
    CHECK(function(cusparse, CUSPARSE_OPERATION_NON_TRANSPOSE, CUSPARSE_OPERATION_NON_TRANSPOSE,
                   &one, a, b, &zero, c, CUDA_R_32F, CUSPARSE_SPMM_CSR_ALG2, last));
  };
  size_t scratch_bytes = 0;
  call(cusparseSpMM_bufferSize, &scratch_bytes);
  const OnDevice<char> scratch(scratch_bytes);
  call(cusparseSpMM_preprocess, scratch.data);
  const auto theirs = [&] { call(cusparseSpMM, scratch.data); };
  ours(), theirs();
  expect_close("the result", y.fetch(), reference.fetch(), 1e-4);
  const Times times = race(ours, theirs);
  CHECK(cusparseDestroyDnMat(c));
  CHECK(cusparseDestroyDnMat(b));
  CHECK(cusparseDestroySpMat(a));
  CHECK(cusparseDestroy(cusparse));
  return times;
}

Times measure(const Model& model, const std::string& kind, int m, int n, int k) {
  if (kind == "float16") return product<__half, float>(model, m, n, k);
  if (kind == "int8") return product<int8_t, int32_t>(model, m, n, k);
  if (kind == "spmm") return sparse_product(model, m, n, k);
  if (kind == "softmax" || kind == "elementwise") return streaming(model, kind == "softmax", m, n);
  throw std::runtime_error("there is no benchmark '" + kind + "'");
}

}  // namespace

int main(int count, char** words) {
  return exit_status_of([&] {
    if (count < 5) throw std::runtime_error("usage: gpu LIBRARY KIND SIZE SIZE [SIZE]");
    const auto size = [&](int at) { return at < count ? std::stoi(words[at]) : 0; };
    const Times times = measure(Model(words[1]), words[2], size(3), size(4), size(5));
    std::printf("figures: %f %f\n", times.ours, times.theirs);
  });
}
