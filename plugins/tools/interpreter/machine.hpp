// The machine that programs are translated for: straight-line instructions and jumps over a frame
// of cells. It has no recursion of its own, so a thread can be paused between any two instructions.
#pragma once

#include <cstdint>
#include <functional>
#include <tenon/scalars.hpp>
#include <vector>

#include "interpreter/memory.hpp"

namespace tenon::interpreter {

// One lane. An integer is held as its dtype wraps it, and a float as its dtype rounds it.
union Cell {
  int64_t integer;
  double real;
};

// The position of a value's first lane in a frame.
using Slot = uint32_t;
using Slots = std::vector<Slot>;

struct Thread;
class ThreadBlock;

// It has its line already, which the launch around a GPU thread must not replace with its own.
struct PlacedError : Error {
  using Error::Error;
};

struct Instruction {
  std::function<void(Thread&)> run;
  TenonLocation location;
};

struct Routine {
  std::vector<Instruction> code;
  std::vector<Cell> cells;  // a fresh frame: arguments first, and constants in place
};

struct Frame {
  const Routine* routine;
  std::vector<Cell> cells;
  size_t resume = 0;  // the next instruction, while a callee runs
  Slot result = 0;    // in the caller's frame
  size_t outer_allocations = 0;
};

struct Thread {
  explicit Thread(Memory& shared) : memory(shared) {}

  // Starts a routine, whose arguments are then set through `cells`.
  void enter(const Routine& routine, Slot result);
  void leave();

  // Until the first routine ends, or `code` is cleared. An error gets the location of its
  // instruction.
  void run();

  // Storage lasts until its scope or its routine ends.
  Pointer own(Pointer storage) { return allocations.emplace_back(storage); }
  void release_to(size_t count);

  int64_t& integer(Slot slot) const { return cells[slot].integer; }

  Memory& memory;
  ThreadBlock* block = nullptr;  // of a GPU thread
  std::vector<Frame> frames;
  std::vector<Pointer> allocations;
  Cell* cells = nullptr;  // of the innermost frame
  const Instruction* code = nullptr;
  size_t next = 0;
};

inline Cell load_cell(const char* at, DType dtype) {
  return dtype.is_float() ? Cell{.real = load_number(at, dtype)} : Cell{load_integer(at, dtype)};
}

inline void store_cell(char* at, DType dtype, Cell cell) {
  dtype.is_float() ? store_float(at, dtype, cell.real) : store_integer(at, dtype, cell.integer);
}

}  // namespace tenon::interpreter
