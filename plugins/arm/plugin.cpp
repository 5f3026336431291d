// The device "qemu": runs the C code generator's artifact on an emulated Arm machine. Each run is
// one start of the emulator; firmware/main.c is the other side of its files.
#include <fmt/core.h>
#include <unistd.h>

#include <cstring>
#include <tenon/device.hpp>

#include "arm/firmware.hpp"
#include "support/c_unit.hpp"
#include "support/process.hpp"

namespace tenon::arm {
namespace {

const Board& board_for(Node artifact) {
  const Node record = artifact.attr("c");
  if (!support::is_c_identifier(record.attr("prefix").text())) {
    throw Error({}, "the device 'qemu' runs only what the code generator 'c' makes");
  }
  const std::string_view isa = record.attr("isa").text();
  if (isa == "portable") return kBoards[0];
  for (const Board& board : kBoards) {
    if (board.isa == isa) return board;
  }
  throw Error({}, fmt::format("the device 'qemu' cannot run code for {}: set select-target.isa to "
                              "dsp, helium, neon or portable",
                              isa));
}

support::Words emulator_command(const Board& board) {
  const std::string emulator = path_of(board.emulator);
  const std::string image(kImage);
  if (!board.is_bare()) return {emulator, "-cpu", std::string(board.cpu), image};
  return {emulator,
          "-machine",
          std::string(board.machine),
          "-nodefaults",
          "-display",
          "none",
          "-nic",
          "none",
          "-no-reboot",
          "-semihosting-config",
          "enable=on,target=native",
          "-icount",
          fmt::format("shift={},sleep=off", kIcountShift),
          "-kernel",
          image};
}

size_t bytes_of(const DLTensor& tensor) {
  size_t bytes = size_t{tensor.dtype.lanes} * ((tensor.dtype.bits + 7) / 8);
  for (int axis = 0; axis < tensor.ndim; ++axis) bytes *= tensor.shape[axis];
  return bytes;
}

std::string request_for(const TenonArguments& arguments) {
  std::string request;
  const auto add = [&](uint64_t number) {
    request.append(reinterpret_cast<const char*>(&number), sizeof number);
  };
  add(arguments.extent_count);
  for (const int64_t extent : std::span(arguments.extents, arguments.extent_count)) add(extent);
  add(arguments.tensor_count);
  for (size_t index = 0; index < arguments.tensor_count; ++index) {
    const DLTensor& tensor = arguments.tensors[index];
    add(bytes_of(tensor));
    add(arguments.filled[index]);
    if (arguments.filled[index] != 0 && bytes_of(tensor) != 0) {
      request.append(static_cast<const char*>(tensor.data), bytes_of(tensor));
    }
  }
  return request;
}

class QemuInstance {
 public:
  QemuInstance(Node artifact, const TenonMemory* /*memory*/)
      : board_(board_for(artifact)),
        command_(emulator_command(board_)),
        seconds_(option("seconds").integer()) {
    if (seconds_ < 1) throw Error({}, "qemu.seconds must be at least 1");
    build_firmware(artifact, board_, folder_);
  }

  static Node precompile(Node artifact) {
    warn({}, "--precompile adds nothing for the device 'qemu', which cross-compiles for each run");
    return artifact;
  }

  void run(const TenonArguments& arguments) {
    if (!support::write_file(folder_.path("request"), request_for(arguments))) {
      throw Error({}, support::system_message("cannot write", folder_.path("request")));
    }
    unlink(folder_.path("reply").c_str());
    emulate();
    deliver(support::read_file(folder_.path("reply")).value_or(""), arguments);
  }

 private:
  void emulate() const {
    const std::string log = folder_.path("log");
    const support::Ending ending =
        support::run_program(command_, {board_.emulator.what, log, folder_.path(""), seconds_});
    if (ending == support::Ending::kTimedOut) {
      throw Error(
          {}, fmt::format(
                  "the emulated program did not end within {} s; --set qemu.seconds= allows more",
                  seconds_));
    }
    if (ending == support::Ending::kSucceeded) return;
    std::string said;
    for (const std::string& line : support::split(read_log(log), '\n')) {
      if (line.find("has no peer") == std::string::npos) said += (said.empty() ? "" : "\n") + line;
    }
    throw Error({}, said.empty() ? fmt::format("the emulator '{}' failed", command_[0]) : said);
  }

  void deliver(std::string_view reply, const TenonArguments& arguments) const {
    struct {
      uint64_t instructions;
      uint64_t stack_bytes;
    } figures{};
    const std::span tensors(arguments.tensors, arguments.tensor_count);
    size_t expected = sizeof figures;
    for (const DLTensor& tensor : tensors) expected += bytes_of(tensor);
    if (reply.size() != expected) throw Error({}, "the emulated program ended without its results");

    std::memcpy(&figures, reply.data(), sizeof figures);
    reply.remove_prefix(sizeof figures);
    for (size_t index = 0; index < tensors.size(); ++index) {
      const size_t bytes = bytes_of(tensors[index]);
      // An input may lie in memory that cannot be written.
      if (bytes != 0 && (arguments.filled[index] == 0 ||
                         std::memcmp(tensors[index].data, reply.data(), bytes) != 0)) {
        std::memcpy(tensors[index].data, reply.data(), bytes);
      }
      reply.remove_prefix(bytes);
    }
    if (!board_.is_bare()) return;
    metric("run.instructions", static_cast<double>(figures.instructions));
    metric("run.stack_bytes", static_cast<double>(figures.stack_bytes));
  }

  const Board& board_;
  support::Words command_;
  int64_t seconds_;
  support::ScratchFolder folder_;
};

}  // namespace
}  // namespace tenon::arm

TENON_PLUGIN(R"toml(
name = "arm"
version = "0.1.0"
help = "Runs generated C on emulated Arm machines."

[device.qemu]
help = "Cross-compiles the C, runs it under QEMU, and counts instructions, stack and flash."
options.compiler = { type = "string", default = "", help = "The cross compiler; if empty arm-none-eabi-gcc, or aarch64-linux-gnu-gcc for neon." }
options.float_abi = { type = "string", default = "hard", choices = ["hard", "softfp", "soft"], help = "For a Cortex-M. With soft there is no Helium." }
options.flags = { type = "strings", default = [], help = "Further arguments for the compiler." }
options.emulator = { type = "string", default = "", help = "If empty qemu-system-arm, or qemu-aarch64 for neon." }
options.seconds = { type = "int", default = 120, help = "The time limit of one run." }
)toml",
             tenon::device<tenon::arm::QemuInstance>("qemu"));
