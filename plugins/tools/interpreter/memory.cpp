#include "interpreter/memory.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "interpreter/global_bytes.hpp"

namespace tenon::interpreter {
namespace {

constexpr int64_t kLargest = int64_t{1} << 32;

uint64_t number_of(Pointer pointer) {
  return (static_cast<uint64_t>(pointer) + (uint64_t{1} << (kOffsetBits - 1))) >> kOffsetBits;
}

int64_t offset_of(Pointer pointer) {
  return static_cast<int64_t>(pointer - (number_of(pointer) << kOffsetBits));
}

void check_size(std::string_view name, int64_t bytes) {
  if (bytes >= 0 && bytes <= kLargest) return;
  throw Error(fmt::format("'{}' needs {} bytes; the interpreter allows 0 to 4 GiB", name, bytes));
}

}  // namespace

Memory::Memory(Node module, States& states) : states_(states) {
  for (const analysis::Pool& planned : analysis::planned_pools(module)) {
    if (planned.is_constant) continue;
    check_size(planned.name, planned.bytes);
    Pool& pool = pools_[planned.name];
    pool.bytes.resize(planned.bytes);
    pool.last_writer.resize(planned.bytes);
  }
}

Pointer Memory::add(Node owner, int64_t bytes, Contents contents) {
  check_size(label_of(owner), bytes);
  if (free_numbers_.empty()) {
    free_numbers_.push_back(static_cast<int64_t>(storages_.size()));
    storages_.emplace_back();
  }
  const int64_t number = free_numbers_.back();
  free_numbers_.pop_back();
  Storage& storage = storages_[number];
  storage.owner = owner;
  storage.size = bytes;
  storage.is_constant = contents == Contents::kConstant;
  storage.is_written.assign(contents == Contents::kUnwritten ? bytes : 0, 0);
  storage.last_writer = nullptr;
  storage.watcher = nullptr;
  storage.uses.clear();
  return number << kOffsetBits;
}

Pointer Memory::allocate(Node owner, int64_t bytes) {
  const Pointer pointer = add(owner, bytes, Contents::kUnwritten);
  Storage& storage = storages_[number_of(pointer)];
  storage.own_bytes.resize(bytes + 1);
  storage.data = storage.own_bytes.data();
  return pointer;
}

Pointer Memory::allocate_in_pool(Node owner, int64_t bytes, analysis::Placement placement) {
  const auto pool = pools_.find(placement.pool);
  if (pool == pools_.end() || placement.offset < 0 || bytes < 0 ||
      placement.offset > std::ssize(pool->second.bytes) - bytes) {
    throw Error(fmt::format("'{}' does not lie within a planned pool '{}'", label_of(owner),
                            placement.pool));
  }
  if (bytes == 0) return allocate(owner, 0);
  const Pointer pointer = add(owner, bytes, Contents::kUnwritten);
  Storage& storage = storages_[number_of(pointer)];
  storage.data = &pool->second.bytes[placement.offset];
  storage.last_writer = &pool->second.last_writer[placement.offset];
  return pointer;
}

Pointer Memory::allocate_watched(Node owner, int64_t bytes, SharedBytes& watcher) {
  const Pointer pointer = allocate(owner, bytes);
  Storage& storage = storages_[number_of(pointer)];
  storage.is_written.clear();  // the watcher knows
  storage.watcher = &watcher;
  return pointer;
}

Pointer Memory::borrow(Node owner, const void* data, int64_t bytes, Contents contents) {
  if (bytes == 0) return allocate(owner, 0);
  const Pointer pointer = add(owner, bytes, contents);
  storages_[number_of(pointer)].data = static_cast<char*>(const_cast<void*>(data));
  return pointer;
}

std::string& Memory::state(Node owner, Node initial) {
  return states_.try_emplace(owner, initial.text()).first->second;
}

Pointer Memory::borrow_state(Node owner, Node initial) {
  const std::string& bytes = state(owner, initial);
  return borrow(owner, bytes.data(), std::ssize(bytes), Contents::kWritten);
}

void Memory::release(Pointer pointer) {
  storages_[number_of(pointer)].owner = {};
  free_numbers_.push_back(static_cast<int64_t>(number_of(pointer)));
}

void Memory::watch_all(GlobalBytes* watcher) {
  for (Storage& storage : storages_)
    storage.launch = storage.owner && !storage.is_constant ? watcher : nullptr;
}

Memory::Storage& Memory::checked(Pointer pointer, int64_t bytes, std::string_view verb) {
  const uint64_t number = number_of(pointer);
  if (number >= storages_.size() || !storages_[number].owner) {
    throw Error(
        fmt::format("this {} through a pointer that is null or whose storage is gone", verb));
  }
  Storage& storage = storages_[number];
  const int64_t offset = offset_of(pointer);
  if (offset >= 0 && bytes <= storage.size - offset) return storage;
  throw Error(fmt::format("out of bounds: this {} bytes {} to {} of '{}', which has {}", verb,
                          offset, offset + bytes - 1, label_of(storage.owner), storage.size));
}

void Memory::note_uses(Storage& storage, int64_t offset, int64_t bytes, bool writes) const {
  if (!iterations.are_watched() || storage.is_constant) return;
  storage.uses.resize(storage.size);
  for (Iterations::Use& byte : std::span(storage.uses).subspan(offset, bytes))
    iterations.note(byte, writes, storage.owner);
}

const char* Memory::read(Pointer pointer, int64_t bytes) {
  Storage& storage = checked(pointer, bytes, "reads");
  const int64_t offset = offset_of(pointer);
  note_uses(storage, offset, bytes, false);
  if (storage.watcher != nullptr) storage.watcher->read(offset, bytes);
  if (storage.launch != nullptr) storage.launch->read({storage.owner, storage.data, offset, bytes});
  for (int64_t at = offset; !storage.is_written.empty() && at < offset + bytes; ++at) {
    if (storage.is_written[at] == 0) {
      throw Error(fmt::format("uninitialised read: nothing has written byte {} of '{}'", at,
                              label_of(storage.owner)));
    }
    if (storage.last_writer != nullptr && storage.last_writer[at] != storage.owner.handle()) {
      throw Error(fmt::format("byte {} of '{}' is read after '{}' overwrote it in their pool", at,
                              label_of(storage.owner), label_of(Node(storage.last_writer[at]))));
    }
  }
  return storage.data + offset;
}

char* Memory::write(Pointer pointer, int64_t bytes) {
  Storage& storage = checked(pointer, bytes, "writes");
  const int64_t offset = offset_of(pointer);
  if (storage.is_constant)
    throw Error(fmt::format("this writes '{}', which is read-only", label_of(storage.owner)));
  note_uses(storage, offset, bytes, true);
  if (storage.watcher != nullptr) storage.watcher->write(offset, bytes, storage.data);
  if (storage.launch != nullptr)
    storage.launch->write({storage.owner, storage.data, offset, bytes});
  if (!storage.is_written.empty()) std::fill_n(storage.is_written.begin() + offset, bytes, 1);
  if (storage.last_writer != nullptr)
    std::fill_n(storage.last_writer + offset, bytes, storage.owner.handle());
  return storage.data + offset;
}

void Memory::check_aligned(Pointer pointer, int64_t alignment, std::string_view what) {
  if (offset_of(pointer) % alignment == 0) return;
  throw Error(fmt::format("misaligned access: byte {} of '{}' is not at a multiple of {}{}{}",
                          offset_of(pointer), label_of(checked(pointer, 0, "reads").owner),
                          alignment, what.empty() ? "" : ", in ", what));
}

std::optional<int64_t> Memory::shared_offset(Pointer pointer) {
  const uint64_t number = number_of(pointer);
  if (number >= storages_.size() || storages_[number].watcher == nullptr) return std::nullopt;
  return offset_of(pointer);
}

void Memory::set_pending(Pointer pointer, int64_t bytes, bool is_pending) {
  const Storage& storage = checked(pointer, bytes, "writes");
  if (storage.watcher == nullptr) throw Error("an asynchronous copy must go to shared memory");
  storage.watcher->set_pending(offset_of(pointer), bytes, is_pending);
}

std::span<char> Memory::rest(Pointer pointer) {
  const Storage& storage = checked(pointer, 0, "reads");
  return {storage.data + offset_of(pointer), storage.data + storage.size};
}

void Memory::copy_written(Pointer from, char* to) {
  const Storage& storage = checked(from, 0, "reads");
  for (int64_t at = 0; at < storage.size; ++at) {
    if (storage.is_written.empty() || storage.is_written[at] != 0) to[at] = *read(from + at, 1);
  }
}

}  // namespace tenon::interpreter
