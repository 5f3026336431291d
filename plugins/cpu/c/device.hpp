// The device "host": runs the C code generator's artifact in this process.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <tenon/device.hpp>
#include <vector>

namespace tenon::c {

// A shared library loaded from its bytes, so that no file can change or vanish under it.
class Library {
 public:
  explicit Library(std::string_view binary);
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library();

  // The first gives null if there is none, and the second throws.
  [[nodiscard]] void* find(const std::string& name) const;
  [[nodiscard]] void* symbol(const std::string& name) const;

 private:
  void* handle_ = nullptr;
};

class HostInstance {
 public:
  HostInstance(Node artifact, const TenonMemory* memory);

  void run(const TenonArguments& arguments);

  static const TenonMemory* raw_memory();
  static Node precompile(Node artifact);

 private:
  struct Release {
    const TenonMemory* memory;
    void operator()(void* data) const { memory->release(memory->self, data); }
  };

  // As the generated header declares it.
  struct Runtime {
    uint64_t size;
    void* self;
    void* (*allocate)(void* self, uint64_t bytes, uint64_t alignment);
    void (*release)(void* self, void* data);
  };

  using Invoke = int (*)(void* const* pools, const void* runtime, void* const* tensors,
                         const uint8_t* filled, const int64_t* extents);
  using ErrorMessage = const char* (*)(int code);

  void add_constant_files(Node artifact);

  Library library_;
  Runtime runtime_;
  Invoke invoke_;
  ErrorMessage error_message_;
  std::vector<std::unique_ptr<void, Release>> owned_pools_;
  std::vector<void*> pools_;
  std::vector<void*> tensors_;
};

}  // namespace tenon::c
