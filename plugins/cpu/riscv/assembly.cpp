#include "riscv/assembly.hpp"

namespace tenon::riscv {

void Assembly::add(std::string_view target, std::string_view source, int64_t amount) {
  if (amount == 0 && target == source) return;
  if (fits_offset(amount)) return (*this)("addi {}, {}, {}", target, source, amount);
  (*this)("li a5, {}", amount);
  (*this)("add {}, {}, a5", target, source);
}

void Assembly::repeat(int64_t count, std::string_view pointer, int64_t stride, std::string_view end,
                      const Body& body) {
  if (count == 1) body();
  if (count <= 1) return;
  add(end, pointer, count * stride);
  // The label 0 is left to short jumps forward. A branch reaches only 4 KiB, but a jump any body.
  const int label = ++labels_;
  (*this)("{}:", label);
  const size_t start = lines_.size();
  body();
  constexpr size_t kMostLinesForBranch = 500;  // of two instructions at worst
  if (lines_.size() - start <= kMostLinesForBranch)
    return (*this)("bne {}, {}, {}b", pointer, end, label);
  (*this)("beq {}, {}, 0f", pointer, end);
  (*this)("j {}b", label);
  (*this)("0:");
}

void Assembly::for_blocks(const Microkernel& kernel, std::string_view end,
                          const std::function<void(int64_t)>& write_block) {
  const int64_t block = kernel.block();
  repeat(kernel.channels / block, "a0", block, end, [&] { write_block(block); });
  if (kernel.channels % block != 0) write_block(kernel.channels % block);
}

void Assembly::for_terms(int64_t terms, int64_t unrolled,
                         const std::function<void(int64_t)>& write_terms) {
  const int64_t rounds = terms < 2 * unrolled ? 0 : terms / unrolled;
  repeat(rounds, "a1", unrolled, "a3", [&] {
    write_terms(unrolled);
    advance("a1", unrolled);
  });
  write_terms(terms - rounds * unrolled);
  advance("a1", -rounds * unrolled);
}

}  // namespace tenon::riscv
