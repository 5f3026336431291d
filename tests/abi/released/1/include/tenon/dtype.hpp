// Scalar and vector data types as plain values.
#pragma once

#include <tenon/ir.h>

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tenon {

struct DType {
  int code = TENON_CODE_HANDLE;
  int bits = 0;
  int lanes = 1;

  [[nodiscard]] constexpr bool is_signed() const { return code == TENON_CODE_INT; }
  [[nodiscard]] constexpr bool is_unsigned() const { return code == TENON_CODE_UINT; }
  [[nodiscard]] constexpr bool is_integer() const { return is_signed() || is_unsigned(); }
  [[nodiscard]] constexpr bool is_bool() const { return code == TENON_CODE_BOOL; }
  [[nodiscard]] constexpr bool is_handle() const { return code == TENON_CODE_HANDLE && bits > 0; }
  [[nodiscard]] constexpr bool is_void() const { return bits == 0; }
  [[nodiscard]] constexpr bool is_float() const {
    return code == TENON_CODE_FLOAT || code == TENON_CODE_BFLOAT;
  }

  [[nodiscard]] constexpr DType with_lanes(int count) const { return {code, bits, count}; }
  [[nodiscard]] constexpr DType scalar() const { return with_lanes(1); }
  [[nodiscard]] constexpr int64_t bytes() const { return int64_t{bits} / 8 * lanes; }

  // What an integer of this type holds after `value` is stored in it.
  [[nodiscard]] constexpr int64_t wrap(int64_t value) const {
    if (is_bool()) return value != 0 ? 1 : 0;
    if (bits >= 64 || bits == 0) return value;
    const uint64_t high = static_cast<uint64_t>(value) << (64 - bits);
    return is_signed() ? static_cast<int64_t>(high) >> (64 - bits)
                       : static_cast<int64_t>(high >> (64 - bits));
  }

  [[nodiscard]] constexpr int64_t packed() const { return code | bits << 8 | int64_t{lanes} << 16; }
  static constexpr DType unpack(int64_t packed) {
    return {static_cast<int>(packed & 0xFF), static_cast<int>(packed >> 8 & 0xFF),
            static_cast<int>(packed >> 16 & 0xFFFF)};
  }

  [[nodiscard]] constexpr bool is_valid() const {
    const bool wide = bits == 16 || bits == 32 || bits == 64;
    switch (code) {
      case TENON_CODE_INT:
      case TENON_CODE_UINT: return lanes > 0 && (wide || bits == 8);
      case TENON_CODE_FLOAT: return lanes > 0 && wide;
      case TENON_CODE_BFLOAT: return lanes > 0 && bits == 16;
      case TENON_CODE_BOOL: return lanes > 0 && bits == 8;
      case TENON_CODE_HANDLE: return lanes == 1 && (bits == 0 || bits == 64);
      default: return false;
    }
  }

  // As TVM spells it: "int8", "float32x4", "bool", "handle", "void".
  [[nodiscard]] std::string name() const {
    if (code == TENON_CODE_HANDLE) return is_void() ? "void" : "handle";
    std::string text(base_name(code));
    if (!is_bool()) text += std::to_string(bits);
    if (lanes != 1) text.append("x").append(std::to_string(lanes));
    return text;
  }

  static std::optional<DType> parse(std::string_view text) {
    if (text == "void") return DType{};
    if (text == "handle") return DType{TENON_CODE_HANDLE, 64};
    for (const int code :
         {TENON_CODE_INT, TENON_CODE_UINT, TENON_CODE_FLOAT, TENON_CODE_BFLOAT, TENON_CODE_BOOL}) {
      if (!text.starts_with(base_name(code))) continue;
      DType type{code, 8};
      const char* const end = text.data() + text.size();
      const char* next = std::from_chars(text.data() + base_name(code).size(), end, type.bits).ptr;
      if (next != end) std::from_chars(next + 1, end, type.lanes);
      if (type.is_valid() && type.lanes <= 0xFFFF && type.name() == text) return type;
    }
    return std::nullopt;
  }

  friend constexpr bool operator==(DType, DType) = default;

 private:
  static constexpr std::string_view base_name(int code) {
    switch (code) {
      case TENON_CODE_INT: return "int";
      case TENON_CODE_UINT: return "uint";
      case TENON_CODE_FLOAT: return "float";
      case TENON_CODE_BFLOAT: return "bfloat";
      default: return "bool";
    }
  }
};

inline constexpr DType kVoid{};
inline constexpr DType kHandle{TENON_CODE_HANDLE, 64};
inline constexpr DType kBool{TENON_CODE_BOOL, 8};
inline constexpr DType kInt8{TENON_CODE_INT, 8};
inline constexpr DType kInt16{TENON_CODE_INT, 16};
inline constexpr DType kInt32{TENON_CODE_INT, 32};
inline constexpr DType kInt64{TENON_CODE_INT, 64};
inline constexpr DType kUInt8{TENON_CODE_UINT, 8};
inline constexpr DType kUInt16{TENON_CODE_UINT, 16};
inline constexpr DType kUInt32{TENON_CODE_UINT, 32};
inline constexpr DType kUInt64{TENON_CODE_UINT, 64};
inline constexpr DType kFloat16{TENON_CODE_FLOAT, 16};
inline constexpr DType kBFloat16{TENON_CODE_BFLOAT, 16};
inline constexpr DType kFloat32{TENON_CODE_FLOAT, 32};
inline constexpr DType kFloat64{TENON_CODE_FLOAT, 64};

}  // namespace tenon
