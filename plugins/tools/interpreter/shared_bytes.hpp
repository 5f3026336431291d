// Watches one allocation in a block's shared memory. A race is two accesses to a byte, one of them
// a write, with no barrier between them, so it is found in whatever order the threads ran.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <tenon/node.hpp>
#include <vector>

namespace tenon::interpreter {

struct Touch {
  int32_t thread = -1;
  uint32_t phase = 0;       // barriers that the block has passed
  uint32_t warp_phase = 0;  // and those of the warp
  uint32_t block = 0;       // its number in the grid
  TenonLocation where{};
};

bool are_of_one_thread(const Touch& a, const Touch& b);
bool share_warp(const Touch& a, const Touch& b);

// True also if there was no earlier touch.
bool are_ordered(const Touch& earlier, const Touch& now);

// What a watcher needs from the block that runs.
class Witness {
 public:
  virtual ~Witness() = default;
  [[nodiscard]] virtual Touch now() const = 0;
  [[nodiscard]] virtual std::string describe(const Touch& touch) const = 0;

  [[noreturn]] void report_race(Node owner, int64_t at, const Touch& earlier, std::string_view did,
                                const Touch& now, std::string_view does);

  // Reported at the next barrier, unless a race turns up first, which may be its cause.
  std::optional<Error> first_error;
  bool has_race = false;

  // Threads may repeat one store, if it changes nothing. That is known once the thread has run.
  struct Repeat {
    Node owner;
    const char* data;
    int64_t at;
    char before;
    Touch earlier;
    Touch now;
  };
  std::vector<Repeat> repeats;
  void settle_repeats();
};

class SharedBytes {
 public:
  SharedBytes(Witness& witness, Node owner, int64_t bytes)
      : witness_(witness), owner_(owner), bytes_(bytes) {}

  void read(int64_t offset, int64_t count);
  void write(int64_t offset, int64_t count, const char* data);
  void set_pending(int64_t offset, int64_t count, bool is_pending);

  // Adds its size to each phase in which it was touched, or held a value that was read later.
  void add_live_bytes(std::vector<int64_t>& phases) const;

 private:
  struct History {
    Touch write;
    Touch repeated;              // the write that the last one repeated
    std::array<Touch, 3> reads;  // the last; the last by another thread; and by another warp
    bool is_pending = false;
  };

  void check(const Touch& earlier, const Touch& now, int64_t at, std::string_view did,
             std::string_view does) const;
  void check_arrived(int64_t at, const Touch& now, std::string_view does) const;
  void mark_live(uint32_t first, uint32_t last);

  Witness& witness_;
  Node owner_;
  std::vector<History> bytes_;
  std::vector<uint32_t> live_since_;  // for each phase, the oldest one whose values it used
};

}  // namespace tenon::interpreter
