// What the files that implement the C API share: its handles, and the end of exceptions.
#pragma once

#include <tenon/host.h>

#include <memory>
#include <string>

#include "driver/program.hpp"

struct TenonContext {
  std::shared_ptr<tenon::kernel::Context> shared = std::make_shared<tenon::kernel::Context>();
  std::string description;
};

struct TenonInstance {
  std::shared_ptr<tenon::kernel::Program> program;
  std::unique_ptr<tenon::kernel::Instance> instance;
};

namespace tenon::kernel {

// Keeps the message of the exception in flight for tenon_last_error.
TenonStatus status_of_exception() noexcept;

template <typename Work>
TenonStatus status_of(std::initializer_list<const void*> required, Work&& work) noexcept {
  try {
#pragma GCC unroll 4
    for (const void* pointer : required) {
      if (pointer == nullptr) fail_usage("a pointer is null");
    }
    std::forward<Work>(work)();
    return TENON_OK;
  } catch (...) {
    return status_of_exception();
  }
}

std::string text_of(const char* text);
Names names_of(const char* const* list);

}  // namespace tenon::kernel
