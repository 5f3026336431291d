// A FlatBuffers table whose every field is verified at the moment it is read.
// Fields are named by slot number, so no generated schema code is needed.
#pragma once

#include <flatbuffers/flatbuffers.h>

#include <cstdint>
#include <cstring>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace tenon::tflite {

// The file breaks the format's rules. The message says how, without the file's name.
struct MalformedModel : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The bytes of a file, with the verifier that all its tables share.
class VerifiedFile {
 public:
  explicit VerifiedFile(std::span<const uint8_t> bytes)
      : bytes_(bytes), verifier_(bytes.data(), bytes.size()), copy_budget_(16 * bytes.size()) {}

  std::span<const uint8_t> bytes() const { return bytes_; }
  flatbuffers::Verifier& verifier() { return verifier_; }

  // Tables may share a vector, so a small file could otherwise ask for unbounded copies.
  void charge_copy(size_t bytes) {
    if (bytes > copy_budget_) throw MalformedModel("its tables repeat far more data than it holds");
    copy_budget_ -= bytes;
  }

 private:
  std::span<const uint8_t> bytes_;
  flatbuffers::Verifier verifier_;
  size_t copy_budget_;
};

class VerifiedTable {
 public:
  // A table that is absent: every field has its default.
  VerifiedTable() = default;

  static VerifiedTable root(VerifiedFile& file, const char* what) {
    return {file, file.bytes().data(), what};
  }

  explicit operator bool() const { return table_ != nullptr; }

  template <typename T>
  T scalar(int slot, T fallback = {}) const {
    if (table_ == nullptr) return fallback;
    require(table_->VerifyField<T>(file_->verifier(), field(slot), sizeof(T)));
    return table_->GetField<T>(field(slot), fallback);
  }

  bool has(int slot) const { return table_ != nullptr && table_->CheckField(field(slot)); }

  // Where in the file this table lies, and where what a field refers to does; null if absent.
  const uint8_t* address() const { return reinterpret_cast<const uint8_t*>(table_); }
  const uint8_t* target(int slot) const {
    if (!has(slot)) return nullptr;
    require(table_->VerifyOffset(file_->verifier(), field(slot)));
    return table_->GetPointer<const uint8_t*>(field(slot));
  }

  // A vector of bytes, as a view into the file.
  std::span<const uint8_t> bytes(int slot) const { return vector_bytes(slot, 1); }

  // A copy, because files in use do not always align 64-bit elements.
  template <typename T>
  std::vector<T> scalars(int slot) const {
    const auto stored = vector_bytes(slot, sizeof(T));
    if (stored.empty()) return {};
    file_->charge_copy(stored.size());
    std::vector<T> values(stored.size() / sizeof(T));
    std::memcpy(values.data(), stored.data(), stored.size());
    return values;
  }

  // Names reach terminals and JSON, so bytes outside printable ASCII are written as %XX.
  std::string string(int slot) const {
    constexpr const char* kDigits = "0123456789ABCDEF";
    std::string text;
    for (const uint8_t byte : scalars<uint8_t>(slot)) {
      if (byte >= ' ' && byte <= '~') {
        text += static_cast<char>(byte);
      } else {
        text += {'%', kDigits[byte / 16], kDigits[byte % 16]};
      }
    }
    return text;
  }

  // A FlatBuffer whose root is this table, without the vectors and tables that it refers to.
  std::vector<uint8_t> detached() const {
    if (table_ == nullptr) return {};
    using flatbuffers::ReadScalar;
    const uint8_t* const vtable = table_->GetVTable();
    const auto* const fields = reinterpret_cast<const uint8_t*>(table_);
    const size_t vtable_bytes = ReadScalar<uint16_t>(vtable);
    require(vtable_bytes >= 4);
    const size_t field_bytes = ReadScalar<uint16_t>(vtable + 2);
    const size_t position = fields - file_->bytes().data();
    require(field_bytes >= 4 && field_bytes <= file_->bytes().size() - position);
    file_->charge_copy(vtable_bytes + field_bytes);

    const size_t root = (4 + vtable_bytes + 7) / 8 * 8 + position % 8;  // keeps fields aligned
    std::vector<uint8_t> copy(root + field_bytes);
    std::memcpy(&copy[4], vtable, vtable_bytes);
    std::memcpy(&copy[root], fields, field_bytes);
    flatbuffers::WriteScalar(copy.data(), static_cast<uint32_t>(root));
    flatbuffers::WriteScalar(&copy[root], static_cast<int32_t>(root - 4));
    return copy;
  }

  VerifiedTable table(int slot, const char* what) const {
    if (table_ == nullptr || !table_->CheckField(field(slot))) return {};
    return {*file_, table_->GetAddressOf(field(slot)), what};
  }

  std::vector<VerifiedTable> tables(int slot, const char* what) const {
    const auto offsets = vector_bytes(slot, sizeof(flatbuffers::uoffset_t));
    std::vector<VerifiedTable> found;
    for (size_t at = 0; at < offsets.size(); at += sizeof(flatbuffers::uoffset_t)) {
      found.push_back({*file_, &offsets[at], what});
    }
    return found;
  }

 private:
  // Follows the offset stored at `reference`.
  VerifiedTable(VerifiedFile& file, const uint8_t* reference, const char* what)
      : file_(&file), what_(what) {
    auto& verifier = file.verifier();
    const auto offset = verifier.VerifyOffset(reference - file.bytes().data());
    require(offset != 0 && verifier.VerifyTableStart(reference + offset) && verifier.EndTable());
    table_ = reinterpret_cast<const flatbuffers::Table*>(reference + offset);
  }

  static flatbuffers::voffset_t field(int slot) {
    return flatbuffers::FieldIndexToOffset(static_cast<flatbuffers::voffset_t>(slot));
  }

  void require(bool verified) const {
    if (verified) return;
    throw MalformedModel(std::string("it is truncated or corrupt: cannot read ") + what_);
  }

  std::span<const uint8_t> vector_bytes(int slot, size_t element_size) const {
    if (table_ == nullptr) return {};
    require(table_->VerifyOffset(file_->verifier(), field(slot)));
    const auto* vector = table_->GetPointer<const uint8_t*>(field(slot));
    if (vector == nullptr) return {};
    require(file_->verifier().VerifyVectorOrString(vector, element_size));
    const auto count = flatbuffers::ReadScalar<flatbuffers::uoffset_t>(vector);
    return {vector + sizeof(count), count * element_size};
  }

  VerifiedFile* file_ = nullptr;
  const flatbuffers::Table* table_ = nullptr;
  const char* what_ = "";
};

}  // namespace tenon::tflite
