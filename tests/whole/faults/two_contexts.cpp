// two_contexts PIPELINE FOLDER FIRST SECOND: on each of two threads, a context of its own compiles,
// prints, saves and runs one program of float32[4] -> float32[4]. Prints the two results.
#include <array>
#include <cstdio>
#include <future>
#include <tenon/host.hpp>

namespace {

using Floats = std::array<float, 4>;

TenonArgument argument(Floats& values) {
  static std::array<int64_t, 1> shape{4};
  return {nullptr, {values.data(), {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, shape.data(), nullptr, 0}};
}

Floats work(const std::string& pipeline, const std::string& folder, const std::string& input) {
  constexpr int kRounds = 5;
  const tenon::host::Context context;
  Floats values{1, 2, 3, 4};
  for (int round = 0; round < kRounds; ++round) {
    try {
      (void)context.compile({.input = input + ".missing"});
    } catch (const tenon::host::Failure& failure) {
      if (!std::string_view(failure.what()).starts_with(input)) throw;  // the other thread's error
    }
    const tenon::host::Program program =
        context.compile({.input = input, .pipeline = pipeline, .flags = TENON_COMPILE_ROUND_TRIP});
    program.save(folder);
    Floats before = values;
    tenon::host::Instance instance = program.instantiate();
    instance.bind({argument(before)}, {argument(values)});
    instance.run();
  }
  return values;
}

}  // namespace

int main(int count, char** words) {
  if (count != 5) return 2;
  std::array results{std::async(std::launch::async, work, words[1], words[2], words[3]),
                     std::async(std::launch::async, work, words[1], words[2], words[4])};
  for (auto& result : results) {
    for (const float value : result.get()) std::printf("%g ", value);
  }
}
