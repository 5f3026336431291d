// The emulated machines, and the tools that build for them.
#pragma once

#include <cstdint>
#include <string_view>

namespace tenon::arm {

struct Tool {
  std::string_view what;
  std::string_view option;  // of the device, which names another
  std::string_view program;
  std::string_view packages;  // Debian's
};

struct Region {
  uint32_t origin = 0;
  uint32_t bytes = 0;
};

struct Board {
  std::string_view isa;
  Tool compiler;
  Tool emulator;
  std::string_view cpu;
  std::string_view machine;  // empty for a Linux process, which has none of what follows
  Region flash;
  Region ram;
  uint32_t fpgaio = 0;  // the address of the block that has the counters
  uint32_t hertz = 0;

  [[nodiscard]] bool is_bare() const { return !machine.empty(); }
};

inline constexpr uint32_t kMiB = 1U << 20;
inline constexpr uint32_t kVectorTableBytes = 1024;

// An instruction takes 2 to this power nanoseconds of emulated time: over two ticks of a counter.
inline constexpr int kIcountShift = 7;

inline constexpr Tool kBareCompiler{"the cross compiler", "compiler", "arm-none-eabi-gcc",
                                    "gcc-arm-none-eabi and libnewlib-arm-none-eabi"};
inline constexpr Tool kBareEmulator{"the emulator", "emulator", "qemu-system-arm",
                                    "qemu-system-arm"};

// The first also runs portable code.
inline constexpr Board kBoards[] = {
    {"dsp",
     kBareCompiler,
     kBareEmulator,
     "cortex-m4",
     "mps2-an386",
     {kVectorTableBytes, 4 * kMiB - kVectorTableBytes},
     {0x21000000, 16 * kMiB},
     0x40028000,
     25000000},
    {"helium",
     kBareCompiler,
     kBareEmulator,
     "cortex-m55",
     "mps3-an547",
     {0x28000000, 8 * kMiB},
     {0x60000000, 256 * kMiB},
     0x49302000,
     20000000},
    {"neon",
     {"the cross compiler", "compiler", "aarch64-linux-gnu-gcc",
      "gcc-aarch64-linux-gnu and libc6-dev-arm64-cross"},
     {"the emulator", "emulator", "qemu-aarch64", "qemu-user"},
     "cortex-a76",
     "",
     {},
     {}},
};

}  // namespace tenon::arm
