// reduce_rows PROGRAM PIPELINE [STEP.OPTION=VALUE | N]...
// Runs one instance of dyn_reduce.py on a row of each length in turn, and prints the results.
#include <cstdio>
#include <tenon/host.hpp>

int main(int count, char** words) try {
  tenon::host::CompileOptions options{.input = words[1], .pipeline = words[2]};
  std::vector<int64_t> lengths;
  for (const std::string& word : tenon::host::Strings(words + 3, words + count)) {
    if (word.find('=') == std::string::npos) {
      lengths.push_back(std::stoll(word));
    } else {
      options.settings.push_back(word);
    }
  }
  auto instance = tenon::host::Context().compile(options).instantiate();
  for (const int64_t length : lengths) {
    std::vector<float> row(length);
    for (int64_t index = 0; index < length; ++index) row[index] = static_cast<float>(index % 5 - 1);
    float sum = 0;
    int64_t shape[] = {1, length};
    instance.bind({{"", {row.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, nullptr, 0}}},
                  {{"", {&sum, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, shape, nullptr, 0}}});
    instance.run();
    std::printf("%f\n", sum);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
