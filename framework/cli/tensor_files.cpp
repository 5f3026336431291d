#include "tensor_files.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <span>

#include "npz.hpp"
#include "report.hpp"

namespace tenon::cli {
namespace {

namespace fs = std::filesystem;

std::string read_whole(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"),
                                                             std::fclose);
  std::string contents;
  std::array<char, 1 << 16> block{};
  while (file && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
    if (contents.size() >= size_t{2} << 30)
      fail_file(path,
                "it has 2 GiB or more, which is past the limit for a pipe; save it to a file");
    contents.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
  }
  if (!file || std::ferror(file.get()) != 0)
    fail_file(path, fmt::format("cannot read it: {}", std::strerror(errno)));
  return contents;
}

using NamedArrays = std::vector<std::pair<std::string, Array>>;

// An archive's arrays go by their names, but for a single one and those that numpy.savez numbered.
NamedArrays parse_arrays(const TensorFile& file, std::string_view bytes,
                         const std::shared_ptr<char>& mapping = {}) {
  if (!Archive::is_one(bytes)) return {{file.name, Array::parse(bytes, file.path, mapping)}};
  const Archive archive(bytes, file.path);
  const std::vector<std::string> names = archive.names();
  if (names.size() == 1) return {{file.name, archive.array(0)}};
  NamedArrays arrays;
  std::string listed;
  size_t numbered = 0;
  for (size_t index = 0; index < names.size(); ++index) {
    listed += (index == 0 ? "" : ", ") + names[index];
    if (!file.name.empty() && file.name != names[index]) continue;
    const bool is_numbered = file.name.empty() && names[index] == fmt::format("arr_{}", numbered);
    numbered += is_numbered ? 1 : 0;
    arrays.emplace_back(is_numbered ? "" : names[index], archive.array(index));
  }
  if (arrays.empty())
    fail_file(file.path, fmt::format("it has no array '{}'; it holds: {}", file.name, listed));
  return arrays;
}

NamedArrays read_arrays(const TensorFile& file) {
  const std::string& path = file.path;
  std::error_code is_no_file;
  const size_t size = fs::file_size(path, is_no_file);
  const int descriptor = is_no_file ? -1 : open(path.c_str(), O_RDONLY | O_CLOEXEC);
  const std::shared_ptr<char> mapping = descriptor < 0 ? nullptr : map_bytes(size, descriptor);
  if (descriptor >= 0) close(descriptor);
  return mapping ? parse_arrays(file, {mapping.get(), size}, mapping)
                 : parse_arrays(file, read_whole(path));
}

}  // namespace

TensorFile::TensorFile(const std::string& argument) : path(argument) {
  // Tensors' names may hold slashes, so only what exists on disk tells them from a folder "lr=0.1".
  const size_t equals = argument.find('=');
  const size_t slash = argument.rfind('/');
  std::error_code ignored;
  const bool is_path =
      fs::exists(argument, ignored) || (slash != std::string::npos && equals < slash &&
                                        fs::is_directory(argument.substr(0, slash), ignored));
  if (equals == std::string::npos || is_path) return;
  name = argument.substr(0, equals);
  path = argument.substr(equals + 1);
}

host::Arguments step_of(host::Arguments tensors, int64_t step) {
  for (auto& [name, tensor] : tensors) {
    int64_t bytes = tensor.dtype.bits / 8;
    for (const int64_t extent : std::span(++tensor.shape, --tensor.ndim)) bytes *= extent;
    tensor.data = static_cast<char*>(tensor.data) + step * bytes;
  }
  return tensors;
}

Inputs::Inputs(const host::Strings& arguments, bool is_sequence) : is_sequence_(is_sequence) {
  if (is_sequence && arguments.empty()) {
    throw host::Failure(TENON_BAD_USAGE, "error: --sequence needs an --input to count the calls");
  }
  for (const std::string& argument : arguments) {
    const TensorFile file(argument);
    for (auto& named : read_arrays(file)) add(std::move(named), file.path);
  }
}

host::Arguments Inputs::examples() const {
  host::Arguments first = arguments();
  for (size_t index = 0; calls_ > 1 && index < first.size(); ++index) {
    const auto* const start = static_cast<const char*>(first[index].tensor.data);
    const auto* const second = static_cast<const char*>(arguments(1)[index].tensor.data);
    if (!std::equal(second, start + calls_ * (second - start), start))
      first[index].tensor.data = nullptr;
  }
  return first;
}

void Inputs::add(std::pair<std::string, Array> named, const std::string& path) {
  auto& [name, array] = arrays_.emplace_back(std::move(named));
  arguments_.push_back({name.c_str(), array.tensor()});
  if (!is_sequence_) return;
  const int64_t steps = array.tensor().ndim == 0 ? 0 : array.tensor().shape[0];
  if (steps == 0) fail_file(path, "--sequence needs a leading axis with at least one step");
  if (arrays_.size() > 1 && steps != calls_) {
    fail_file(path, fmt::format("it holds {} steps, but the first input {}", steps, calls_));
  }
  calls_ = steps;
}

}  // namespace tenon::cli
