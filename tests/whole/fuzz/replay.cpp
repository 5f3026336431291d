// replay_findings FILE...: hands each file to the fuzzers' target, without libFuzzer.
#include <fstream>
#include <iostream>
#include <iterator>
#include <span>
#include <string>

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size);

int main(int count, char** words) {
  for (const char* path : std::span(words, count).subspan(1)) {
    std::cerr << path << '\n';
    std::ifstream file(path, std::ios::binary);
    if (!file) return 1;
    const std::string bytes(std::istreambuf_iterator<char>(file), {});
    LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
  }
  return count > 1 ? 0 : 1;
}
