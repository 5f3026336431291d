// Times tenon's kernels beside cuBLAS, cuSPARSE and a device-to-device copy, in one process.
// scripts/bench-gpu builds the folder that this reads: a library for each line of cases.txt.
#include <cublas_v2.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <cusparse.h>
#include <dlfcn.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <fstream>
#include <functional>
#include <map>
#include <random>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

namespace {

constexpr int kWarmUps = 10;
constexpr int kRounds = 9;
constexpr int kLaunchesPerRound = 20;

// All these libraries give 0 for success.
#define CHECK(call)                                                      \
  do {                                                                   \
    if (const int status = static_cast<int>(call))                       \
      throw std::runtime_error(#call " gave " + std::to_string(status)); \
  } while (false)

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

template <typename Element>
class OnDevice {
 public:
  // All ones is NaN or -1, so a result that is never written fails its check.
  explicit OnDevice(size_t count) : count_(count) {
    CHECK(cudaMalloc(&data, std::max<size_t>(bytes(), 1)));
    CHECK(cudaMemset(data, 0xff, bytes()));
  }
  explicit OnDevice(const std::vector<Element>& values) : OnDevice(values.size()) {
    CHECK(cudaMemcpy(data, values.data(), bytes(), cudaMemcpyHostToDevice));
  }
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice() { cudaFree(data); }

  size_t bytes() const { return count_ * sizeof(Element); }
  std::vector<Element> fetch() const {
    std::vector<Element> values(count_);
    CHECK(cudaMemcpy(values.data(), data, bytes(), cudaMemcpyDeviceToHost));
    return values;
  }

  Element* data = nullptr;

 private:
  size_t count_;
};

template <typename Element>
void require_close(const std::vector<Element>& ours, const std::vector<Element>& theirs,
                   double tolerance) {
  for (size_t index = 0; index < ours.size(); ++index) {
    if (std::abs(double(ours[index]) - double(theirs[index])) <= tolerance) continue;
    throw std::runtime_error("element " + std::to_string(index) + " is " +
                             std::to_string(ours[index]) + ", not " +
                             std::to_string(theirs[index]));
  }
}

// What `tenon build` wrote, compiled.
class Model {
 public:
  explicit Model(const std::string& path) : library_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (library_ == nullptr) throw std::runtime_error(dlerror());
  }

  template <typename... Extents>
  size_t workspace_bytes(Extents... extents) const {
    return function<int64_t(Extents...)>("model_workspace_bytes")(extents...);
  }

  // The arguments end with the workspace; the stream is the default one.
  template <typename... Arguments>
  std::function<void()> launcher(Arguments... arguments) const {
    return [=, launch = function<int(Arguments..., void*)>("model_launch"),
            error = function<const char*()>("model_last_error")] {
      if (launch(arguments..., nullptr) != 0) throw std::runtime_error(error());
    };
  }

 private:
  template <typename Signature>
  Signature* function(const char* name) const {
    void* const found = dlsym(library_, name);
    if (found == nullptr) throw std::runtime_error(dlerror());
    return reinterpret_cast<Signature*>(found);
  }

  void* library_;
};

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
  require_close(c.fetch(), reference.fetch(), kIsInteger ? 0 : 2e-4 * std::sqrt(k));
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
  require_close(y.fetch(), values, is_softmax ? 1e-4 / length : 1e-6);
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
  require_close(y.fetch(), reference.fetch(), 1e-4);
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

void run(const std::string& folder) {
  std::ifstream cases(folder + "/cases.txt");
  if (!cases) throw std::runtime_error("cannot read " + folder + "/cases.txt");
  cudaDeviceProp gpu{};
  CHECK(cudaGetDeviceProperties(&gpu, 0));
  std::printf("%s\n%-28s %12s %12s %12s\n", gpu.name, "case", "tenon, us", "peer, us",
              "peer / tenon");
  std::map<std::string, std::vector<double>> ratios;
  std::string name;
  std::string kind;
  for (int m = 0, n = 0, k = 0; cases >> name >> kind >> m >> n >> k;) {
    std::printf("%-28s ", name.c_str());
    const Times times = measure(Model(folder + "/" + name + "/model.so"), kind, m, n, k);
    std::printf("%12.1f %12.1f %12.3f\n", times.ours, times.theirs, times.theirs / times.ours);
    ratios[kind].push_back(times.theirs / times.ours);
  }
  if (!cases.eof() || ratios.empty()) throw std::runtime_error("cases.txt is damaged or empty");
  for (const auto& [group, each] : ratios) {
    double logarithms = 0;
    for (const double ratio : each) logarithms += std::log(ratio);
    std::printf("%-54s %12.3f\n", ("geometric mean, " + group).c_str(),
                std::exp(logarithms / each.size()));
  }
}

}  // namespace

int main(int count, char** words) {
  if (count != 2) {
    std::fprintf(stderr, "usage: gpu_bench FOLDER\n");
    return 2;
  }
  try {
    run(words[1]);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "gpu_bench: %s\n", error.what());
    return 1;
  }
}
