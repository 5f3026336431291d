// Checked memory. Each pointer names the storage that it came from, and each byte knows whether it
// has been written and, in a planned pool, by whom.
#pragma once

#include <cstdint>
#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tenon/analysis/pools.hpp>
#include <tenon/node.hpp>
#include <unordered_map>
#include <vector>

#include "interpreter/iterations.hpp"

namespace tenon::interpreter {

// A storage's number in the high bits, plus a signed offset. 0 is null.
using Pointer = int64_t;
inline constexpr int kOffsetBits = 40;

class GlobalBytes;
class SharedBytes;

class Memory {
 public:
  // The bytes that outlast a run, by the variable that owns them.
  using States = std::unordered_map<Node, std::string>;

  Memory(Node module, States& states);

  // `owner` is the variable or buffer that messages name.
  Pointer allocate(Node owner, int64_t bytes);
  Pointer allocate_in_pool(Node owner, int64_t bytes, analysis::Placement placement);
  Pointer allocate_watched(Node owner, int64_t bytes, SharedBytes& watcher);

  enum class Contents { kUnwritten, kWritten, kConstant };
  Pointer borrow(Node owner, const void* data, int64_t bytes, Contents contents);

  // `initial` is the blob that a state holds when it is first asked for.
  Pointer borrow_state(Node owner, Node initial);
  std::string& state(Node owner, Node initial);

  void release(Pointer pointer);

  // For a launch: all storage that exists now and can be written is its global memory.
  void watch_all(GlobalBytes* watcher);

  // Both throw unless the access is valid.
  const char* read(Pointer pointer, int64_t bytes);
  char* write(Pointer pointer, int64_t bytes);

  // The same for the common case. Null says only that the two above must decide.
  template <size_t kBytes>
  const char* try_read(Pointer pointer) {
    const auto [storage, offset] = plain_element(pointer, kBytes);
    if (storage == nullptr) return nullptr;
    const bool is_written = storage->is_written.empty() ||
                            std::memcmp(&storage->is_written[offset], kWritten, kBytes) == 0;
    return is_written ? storage->data + offset : nullptr;
  }

  template <size_t kBytes>
  char* try_write(Pointer pointer) {
    const auto [storage, offset] = plain_element(pointer, kBytes);
    if (storage == nullptr || storage->is_constant) return nullptr;
    if (!storage->is_written.empty()) std::memcpy(&storage->is_written[offset], kWritten, kBytes);
    return storage->data + offset;
  }

  // Every storage starts at an address that suits any access.
  void check_aligned(Pointer pointer, int64_t alignment, std::string_view what);
  void set_pending(Pointer pointer, int64_t bytes, bool is_pending);

  // The bytes from a pointer to the end of its storage, unchecked.
  std::span<char> rest(Pointer pointer);

  // Copies what has been written, and leaves the other bytes of `to` alone.
  void copy_written(Pointer from, char* to);

  // The byte's place in its allocation, if that is in shared memory.
  std::optional<int64_t> shared_offset(Pointer pointer);

  Iterations iterations;
  int64_t shared_passes = 0;  // see Banks
  int64_t bank_conflicts = 0;
  int64_t peak_shared = 0;  // see ThreadBlock::peak_live_bytes

 private:
  struct Pool {
    std::vector<char> bytes;
    std::vector<TenonNode> last_writer;
  };

  struct Storage {
    Node owner;  // none once it is released
    char* data = nullptr;
    int64_t size = 0;
    bool is_constant = false;
    std::vector<char> own_bytes;
    std::vector<char> is_written;      // empty if all of it is
    TenonNode* last_writer = nullptr;  // if it lies in a pool
    SharedBytes* watcher = nullptr;
    std::vector<Iterations::Use> uses;  // empty until a watched loop touches it
    GlobalBytes* launch = nullptr;
  };

  static constexpr char kWritten[] = {1, 1, 1, 1, 1, 1, 1, 1};

  // No storage unless the element is aligned, and within one that is neither pooled nor shared.
  std::pair<Storage*, int64_t> plain_element(Pointer pointer, int64_t bytes) {
    const uint64_t number = static_cast<uint64_t>(pointer) >> kOffsetBits;
    const int64_t offset = pointer & ((int64_t{1} << kOffsetBits) - 1);
    if (number >= storages_.size() || offset % bytes != 0 || iterations.are_watched()) return {};
    Storage& storage = storages_[number];
    const bool is_plain = storage.owner && storage.last_writer == nullptr &&
                          storage.watcher == nullptr && storage.launch == nullptr;
    return {is_plain && offset + bytes <= storage.size ? &storage : nullptr, offset};
  }

  Pointer add(Node owner, int64_t bytes, Contents contents);
  void note_uses(Storage& storage, int64_t offset, int64_t bytes, bool writes) const;
  Storage& checked(Pointer pointer, int64_t bytes, std::string_view verb);

  States& states_;
  std::map<std::string, Pool, std::less<>> pools_;
  std::vector<Storage> storages_{1};
  std::vector<int64_t> free_numbers_;
};

}  // namespace tenon::interpreter
