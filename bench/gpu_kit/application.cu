// An application that embeds tenon, and has streams and memory of its own.
//
//   application allocator NAME | streams FOLDER | growth PROGRAM | launcher LIBRARY [WEIGHTS]
//
// A stream is held back by a pause, so that work which does not wait for it gives a wrong value.
#include <unistd.h>

#include <fstream>
#include <iterator>
#include <random>
#include <tenon/heap.hpp>

#include "on_device.cuh"

namespace {

using tenon::host::Heap;

// Of the accumulator in models.py, which adds x[i] * (i % 7) to its state in each run.
constexpr int64_t kLength = 20'000;

// It does not wait for the default stream, nor that for it.
cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

void hold_back(cudaStream_t stream) {
  CHECK(cudaLaunchHostFunc(stream, [](void*) { usleep(200'000); }, nullptr));
}

void expect_bytes(const std::string& what, const TenonBuffer& buffer, uint8_t value) {
  std::vector<uint8_t> found(buffer.bytes);
  CHECK(cudaMemcpy(found.data(), buffer.data, found.size(), cudaMemcpyDefault));
  expect_close(what, found, std::vector<uint8_t>(found.size(), value));
}

// Blocks that overlap, or pages that are not mapped, spoil what the live ones hold.
void allocate_at_random(const Heap& heap) {
  std::mt19937 generator(1);
  std::vector<std::pair<TenonBuffer, uint8_t>> live;
  const auto free_one = [&](size_t index) {
    expect_bytes("a live block", live[index].first, live[index].second);
    heap.free(live[index].first);
    live.erase(live.begin() + index);
  };
  for (int step = 1; step < 200; ++step) {
    const uint64_t bytes = step == 100 ? 80 << 20 : 1 + generator() % (64 << generator() % 18);
    const uint64_t alignment = uint64_t{16} << generator() % 8;
    const TenonBuffer block = heap.allocate(bytes, alignment);
    if (reinterpret_cast<uintptr_t>(block.data) % alignment != 0)
      throw std::runtime_error("a block is not aligned");
    CHECK(cudaMemset(block.data, step, block.bytes));
    live.emplace_back(block, step);
    if (generator() % 3 == 0) free_one(generator() % live.size());
    if (step % 64 == 0) heap.clear();
  }
  while (!live.empty()) free_one(0);
}

void free_while_in_use(const Heap& heap) {
  constexpr uint64_t kBytes = 1 << 20;
  cudaStream_t slow = new_stream();
  cudaStream_t quick = new_stream();
  const TenonBuffer first = heap.allocate(kBytes, 256, {}, slow);
  hold_back(slow);
  CHECK(cudaMemsetAsync(first.data, 1, kBytes, slow));
  heap.free(first, slow);
  const TenonBuffer second = heap.allocate(kBytes, 256, {}, quick);
  CHECK(cudaMemsetAsync(second.data, 2, second.bytes, quick));
  CHECK(cudaDeviceSynchronize());
  expect_bytes("a block that follows one of another stream", second, 2);
  heap.free(second, quick);
  CHECK(cudaDeviceSynchronize());
}

void check_allocator(const std::string& name) {
  const Heap heap(tenon::host::Context(), "cuda", name);
  free_while_in_use(heap);
  allocate_at_random(heap);
  for (const std::string scope : {"global.pitched", "host.pinned"}) {
    if (!heap.allows_scope(scope)) continue;
    const TenonBuffer block = heap.allocate_for({{33, 1001}, {kDLUInt, 8, 1}, scope});
    const std::vector<uint8_t> fives(block.bytes, 5);
    CHECK(cudaMemcpy(block.data, fives.data(), fives.size(), cudaMemcpyDefault));
    expect_bytes(scope, block, 5);
    heap.free(block);
  }
  CHECK(cudaDeviceSynchronize());
  heap.clear();
  if (heap.usage().reserved_bytes != 0) throw std::runtime_error("clear left memory reserved");
}

std::vector<float> sums_after(int runs) {
  std::vector<float> sums(kLength);
  for (int64_t index = 0; index < kLength; ++index) sums[index] = float(runs * (index % 7));
  return sums;
}

void check_streams(const std::string& folder) {
  const tenon::host::Program program = tenon::host::Context().compile({.input = folder});
  const OnDevice<float> ones(std::vector<float>(kLength + 1, 1));
  const OnDevice<float> x(kLength + 1);
  const OnDevice<float> y(kLength);
  int64_t length = kLength;
  const auto at = [&](float* data, DLDeviceType place = kDLCUDA) -> tenon::host::Arguments {
    return {{nullptr, {data, {place, 0}, 1, {kDLFloat, 32, 1}, &length, nullptr, 0}}};
  };
  const auto expect_runs = [&](const char* what, int runs) {
    CHECK(cudaDeviceSynchronize());
    expect_close(what, y.fetch(), sums_after(runs));
  };
  tenon::host::Instance instance = program.instantiate();
  tenon::host::Instance other = program.instantiate();
  cudaStream_t slow = new_stream();
  cudaStream_t quick = new_stream();
  // A first run loads kernels and takes memory, which may wait for the whole GPU.
  instance.bind(at(ones.data), at(y.data));
  instance.run();
  instance.reset();
  CHECK(cudaDeviceSynchronize());

  hold_back(slow);
  CHECK(cudaMemcpyAsync(x.data, ones.data, x.bytes(), cudaMemcpyDeviceToDevice, slow));
  instance.set_stream(slow);
  instance.bind(at(x.data), at(y.data));
  instance.run();
  instance.set_stream(quick);
  instance.run();
  expect_runs("a late input, and then another stream", 2);

  instance.bind(at(x.data + 1), at(y.data));
  instance.run();
  expect_runs("a misaligned input", 3);

  std::vector<float> on_host(kLength);
  hold_back(quick);
  instance.bind(at(x.data), at(on_host.data(), kDLCPU));
  instance.run();
  expect_close("a result on the host", on_host, sums_after(4));

  other.bind(at(x.data), at(y.data));
  other.run();
  expect_runs("another instance", 1);
}

// dyn_reduce.py keeps a row in shared memory, so the second length needs the opt-in.
void check_growth(const std::string& path) {
  auto instance = tenon::host::Context().compile({.input = path, .pipeline = "cuda"}).instantiate();
  for (const int64_t length : {100, 14'000, 15'000, 7}) {
    std::vector<float> row(length);
    std::vector<float> sum(1);
    float expected = 0;
    for (int64_t index = 0; index < length; ++index) row[index] = float(index % 5 - 1);
    for (int64_t index = 0; index < length; ++index) expected += row[index] * row.rbegin()[index];
    int64_t shape[] = {1, length};
    instance.bind({{"", {row.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, nullptr, 0}}},
                  {{"", {sum.data(), {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, shape, nullptr, 0}}});
    instance.run();
    expect_close("a row of " + std::to_string(length), sum, {expected});
  }
}

// The very first launch is captured, as an application may do.
void check_launcher(const Model& model, const char* weights_path) {
  std::ifstream file(weights_path != nullptr ? weights_path : "", std::ios::binary);
  const OnDevice<char> weights(std::vector<char>(std::istreambuf_iterator<char>(file), {}));
  if (weights_path != nullptr)
    CHECK(model.function<int(void*)>("model_set_constants")(weights.data));
  const OnDevice<float> x(std::vector<float>(kLength, 1));
  const OnDevice<float> y(kLength);
  const OnDevice<char> state(model.function<int64_t()>("model_state_bytes")());
  const OnDevice<char> workspace(model.workspace_bytes());
  CHECK(cudaDeviceSynchronize());
  cudaStream_t stream = new_stream();
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  const auto launch = model.function<int(void*, void*, void*, void*, void*)>("model_launch");
  if (launch(x.data, y.data, state.data, workspace.data, stream) != 0)
    throw std::runtime_error(model.function<const char*()>("model_last_error")());
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiateWithFlags(&runnable, graph, 0));
  for (const int runs : {3, 2}) {
    CHECK(model.function<int(void*, void*)>("model_reset")(state.data, stream));
    for (int run = 0; run < runs; ++run) CHECK(cudaGraphLaunch(runnable, stream));
    CHECK(cudaDeviceSynchronize());
    expect_close("a captured launch", y.fetch(), sums_after(runs));
  }
}

}  // namespace

int main(int count, char** words) {
  return exit_status_of([&] {
    const std::string check = count > 2 ? words[1] : "";
    if (check == "allocator") return check_allocator(words[2]);
    if (check == "streams") return check_streams(words[2]);
    if (check == "growth") return check_growth(words[2]);
    if (check == "launcher") return check_launcher(Model(words[2]), words[3]);
    throw std::runtime_error("application.cu says how to call this");
  });
}
