// Most of libFuzzer's changes break a script's syntax or shift a binary's offsets, and so end at
// the reader's first check. These keep the form, and are made three times in four.
#include <algorithm>
#include <array>
#include <cctype>
#include <cstdint>
#include <cstring>
#include <random>
#include <string>
#include <string_view>

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.
extern "C" size_t LLVMFuzzerMutate(char* data, size_t size, size_t most);
extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t most, unsigned seed);
// NOLINTEND(readability-identifier-naming)

namespace {

constexpr auto kNumbers =
    std::to_array<int64_t>({0, 1, -1, 2, 3, 65, 65536, 1 << 30, INT32_MAX, INT32_MIN,
                            int64_t{1} << 32, INT64_MAX, INT64_MIN});

std::string_view word_near(std::string_view text, size_t start) {
  const auto is_in_word = [&](size_t at) {
    return at < text.size() &&
           (std::isalnum(static_cast<unsigned char>(text[at])) != 0 || text[at] == '_');
  };
  while (start < text.size() && !is_in_word(start)) ++start;
  size_t end = start;
  while (is_in_word(start - 1)) --start;
  while (is_in_word(end)) ++end;
  return text.substr(start, end - start);
}

// A word becomes another of the text's, or a number becomes an extreme one.
std::string with_other_word(std::string_view text, std::minstd_rand& random) {
  const bool wants_number = random() % 2 == 0;
  size_t start = random() % text.size();
  if (wants_number) start = std::min(text.find_first_of("0123456789", start), text.size());
  const std::string_view word = word_near(text, start);
  const std::string other = wants_number ? std::to_string(kNumbers[random() % kNumbers.size()])
                                         : std::string(word_near(text, random() % text.size()));
  return std::string(text).replace(word.data() - text.data(), word.size(), other);
}

void change_in_place(char* field, std::minstd_rand& random) {
  if (random() % 2 == 0) {
    std::memcpy(field, &kNumbers[random() % kNumbers.size()], random() % 2 == 0 ? 2 : 4);
  } else {
    LLVMFuzzerMutate(field, 4, 4);
  }
}

}  // namespace

size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t most, unsigned seed) {
  std::minstd_rand random(seed);
  if (size < 8 || random() % 4 == 0) return LLVMFuzzerMutate(data, size, most);
  if (std::count(data, data + size, '\0') > 1) {
    change_in_place(data + random() % (size / 2 - 1) * 2, random);
    return size;
  }
  return with_other_word({data, size}, random).copy(data, most);
}
