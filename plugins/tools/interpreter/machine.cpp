#include "interpreter/machine.hpp"

#include <fmt/core.h>

namespace tenon::interpreter {

void Thread::enter(const Routine& routine, Slot result) {
  constexpr size_t kDeepest = 10'000;
  if (frames.size() == kDeepest) throw Error(fmt::format("calls nest more than {} deep", kDeepest));
  if (!frames.empty()) frames.back().resume = next;
  cells = frames.emplace_back(Frame{&routine, routine.cells, 0, result, allocations.size()})
              .cells.data();
  code = routine.code.data();
  next = 0;
}

void Thread::leave() {
  release_to(frames.back().outer_allocations);
  frames.pop_back();
  code = nullptr;
  if (frames.empty()) return;
  cells = frames.back().cells.data();
  code = frames.back().routine->code.data();
  next = frames.back().resume;
}

void Thread::release_to(size_t count) {
  for (; allocations.size() > count; allocations.pop_back()) memory.release(allocations.back());
}

void Thread::run() {
  const Instruction* current = code;
  try {
    while (code != nullptr) {
      current = &code[next++];
      current->run(*this);
    }
  } catch (const PlacedError&) {
    throw;
  } catch (const Error& error) {
    throw PlacedError(current->location, error.what());
  }
}

}  // namespace tenon::interpreter
