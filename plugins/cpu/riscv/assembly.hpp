// Writes one function of (to, from, table), which arrive in a0, a1 and a2.
#pragma once

#include <fmt/core.h>

#include <functional>
#include <tenon/draft/microkernel.hpp>

namespace tenon::riscv {

using microkernel::Microkernel;

class Assembly {
 public:
  using Body = std::function<void()>;

  template <typename... Values>
  void operator()(fmt::format_string<Values...> text, Values&&... values) {
    lines_.push_back(fmt::format(text, std::forward<Values>(values)...));
  }

  // target = source + amount. An amount too large for one instruction takes a5.
  void add(std::string_view target, std::string_view source, int64_t amount);
  void advance(std::string_view pointer, int64_t amount) { add(pointer, pointer, amount); }

  // Runs `body`, which must move `pointer` on by `stride`, so many times. A loop that runs never or
  // once is not written as one, and leaves `end` alone.
  void repeat(int64_t count, std::string_view pointer, int64_t stride, std::string_view end,
              const Body& body);

  // Calls `write_block(channels)` for each block of channels. It must move a0 past them.
  void for_blocks(const Microkernel& kernel, std::string_view end,
                  const std::function<void(int64_t)>& write_block);

  // Calls `write_terms(count)` for all terms, at most `unrolled` at a time, with a1 at the first of
  // them. Afterwards a1 is where it was. It takes a3.
  void for_terms(int64_t terms, int64_t unrolled, const std::function<void(int64_t)>& write_terms);

  [[nodiscard]] const microkernel::Instructions& lines() const { return lines_; }

  static bool fits_offset(int64_t amount) { return amount >= -2048 && amount <= 2047; }

 private:
  microkernel::Instructions lines_;
  int labels_ = 0;
};

void write_scalar(const Microkernel& kernel, Assembly& code);
void write_scalar_copy(int64_t count, Assembly& code);
void write_vector(const Microkernel& kernel, Assembly& code);
void write_vector_copy(int64_t count, Assembly& code);

}  // namespace tenon::riscv
