#include "onnx/file/constants.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <tenon/draft/large_files.hpp>
#include <tenon/scalars.hpp>

namespace tenon::onnx {
namespace {

namespace fs = std::filesystem;
namespace stored = schema::tensor;

constexpr int64_t kUInt4 = 21;
constexpr int64_t kInt4 = 22;

// The elements, if they are listed in the field of their type.
std::string listed_bytes(const Message& tensor, DType dtype) {
  if (dtype == kFloat32) return tensor.bytes_of_floats(stored::kFloats);
  if (dtype == kFloat64) return tensor.bytes_of_floats(stored::kDoubles);
  const bool is_wide_unsigned = dtype == kUInt32 || dtype == kUInt64;
  const schema::Tag narrow = is_wide_unsigned ? stored::kUInt64s : stored::kInt32s;
  const std::vector<int64_t> numbers = tensor.integers(dtype == kInt64 ? stored::kInt64s : narrow);
  const DType bits{TENON_CODE_UINT, dtype.bits};
  std::string bytes(numbers.size() * dtype.bytes(), '\0');
  for (size_t index = 0; index < numbers.size(); ++index)
    store_integer(&bytes[index * dtype.bytes()], bits, numbers[index]);
  return bytes;
}

std::string widened_nibbles(std::string_view packed, size_t count, bool is_signed) {
  std::string bytes(count, '\0');
  for (size_t index = 0; index < count; ++index) {
    const int nibble = (static_cast<uint8_t>(packed[index / 2]) >> (index % 2 * 4)) & 15;
    bytes[index] = static_cast<char>(is_signed && nibble >= 8 ? nibble - 16 : nibble);
  }
  return bytes;
}

bool is_within(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

}  // namespace

DType dtype_of(int64_t code) {
  static constexpr std::array<std::string_view, 27> kNames{
      "undefined",      "float32",  "uint8",        "int8",           "uint16",
      "int16",          "int32",    "int64",        "string",         "bool",
      "float16",        "float64",  "uint32",       "uint64",         "complex64",
      "complex128",     "bfloat16", "float8e4m3fn", "float8e4m3fnuz", "float8e5m2",
      "float8e5m2fnuz", "uint4",    "int4",         "float4e2m1",     "float8e8m0",
      "uint2",          "int2"};
  if (code < 0 || code >= std::ssize(kNames)) throw Lack{fmt::format("the element type {}", code)};
  const bool is_ordinary = code <= 16 && code != 0 && code != 8 && code != 14 && code != 15;
  if (!is_ordinary) throw Lack{fmt::format("the element type {}", kNames.at(code))};
  return DType::parse(kNames.at(code)).value_or(kVoid);
}

bool Constants::has_four_bits(const Message& tensor) {
  return tensor.integer(stored::kType) == kUInt4 || tensor.integer(stored::kType) == kInt4;
}

Node Constants::read(const Message& tensor) {
  const std::string_view name = tensor.text(stored::kName);
  const int64_t code = tensor.integer(stored::kType);
  const bool is_packed = has_four_bits(tensor);
  const DType widened = code == kInt4 ? kInt8 : kUInt8;
  const DType dtype = is_packed ? widened : dtype_of(code);
  const Axes dims = tensor.integers(stored::kDims);
  require(
      std::ssize(dims) <= kMostAxes && std::ranges::none_of(dims, [](int64_t d) { return d < 0; }),
      "the tensor '{}' has a negative extent, or over {} axes", name, kMostAxes);
  const Shape shape(dims.begin(), dims.end());
  const Extent count = count_of(shape);
  const auto size = static_cast<size_t>(
      (is_packed ? ceil_div(count, 2) : count * dtype.bytes()).constant().value_or(0));

  std::string copy = listed_bytes(tensor, dtype);
  std::string_view bytes = tensor.has(stored::kRaw) ? tensor.text(stored::kRaw) : copy;
  if (tensor.integer(stored::kLocation) != 0) bytes = external_bytes(tensor, size);
  require(bytes.size() == size, "the tensor '{}' is {}{}, which takes {} bytes, but it has {}",
          name, dtype.name(), to_text(shape), size, bytes.size());
  if (is_packed) bytes = copy = widened_nibbles(bytes, count.constant().value_or(0), code == kInt4);
  if (dtype.is_bool()) {
    copy = std::string(bytes);
    for (char& each : copy) each = each != 0 ? 1 : 0;
    bytes = copy;
  }
  return blob(tensor_type(to_list(shape), dtype), std::span(bytes));
}

std::string_view Constants::external_bytes(const Message& tensor, size_t count) {
  std::map<std::string_view, std::string_view> entries;
  for (const Message& entry : tensor.messages(stored::kExternal))
    entries[entry.text(schema::entry::kKey)] = entry.text(schema::entry::kValue);
  const std::string_view file = file_at(entries["location"]);
  const auto number = [&](std::string_view key, size_t value) {
    const std::string_view text = entries[key];
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
    require(text.empty() || (error == std::errc() && end == text.end()),
            "the {} of the tensor '{}' is no number", key, tensor.text(stored::kName));
    return value;
  };
  const size_t offset = number("offset", 0);
  const size_t length = number("length", count);
  require(offset <= file.size() && length <= file.size() - offset,
          "the tensor '{}' reaches past the end of '{}'", tensor.text(stored::kName),
          entries["location"]);
  return file.substr(offset, length);
}

std::string_view Constants::file_at(std::string_view location) {
  if (const auto found = files_.find(location); found != files_.end()) return found->second;
  const fs::path folder = fs::absolute(model_path_).parent_path();
  const fs::path file = folder / location;
  std::error_code error;
  const fs::path real = fs::canonical(file, error);
  require(!error, "cannot read the external data '{}': {}", location, error.message());
  // A download cache may hold both as links into one other folder.
  const fs::path own_folder = fs::canonical(model_path_, error).parent_path();
  const bool is_beside = is_within(real, fs::canonical(folder, error)) ||
                         (!own_folder.empty() && real.parent_path() == own_folder);
  require(is_beside && fs::path(location).is_relative() && fs::is_regular_file(real, error) &&
              location.find('\0') == std::string_view::npos,
          "the external data '{}' is no file within the model's folder", location);
  return files_[location] = map_file(file.string());
}

}  // namespace tenon::onnx
