// NVIDIA's driver and NVRTC, opened when they are first needed: building tenon takes no toolkit.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tenon::cuda {

// Stays loaded: both libraries start threads and register exit handlers.
class SharedLibrary {
 public:
  // Opens the first of these that it can. `failure` starts the error if there is none.
  SharedLibrary(const std::vector<std::string>& paths, std::string_view failure);

  [[nodiscard]] void* symbol(const char* name) const;

  // The arguments must have exactly the types that the function declares.
  template <typename... Arguments>
  int status_of(const char* name, Arguments... arguments) const {
    return reinterpret_cast<int (*)(Arguments...)>(symbol(name))(arguments...);
  }

 private:
  void* handle_ = nullptr;
};

class Driver : public SharedLibrary {
 public:
  Driver();

  template <typename... Arguments>
  void call(const char* name, Arguments... arguments) const {
    check(name, status_of(name, arguments...));
  }

 private:
  void check(std::string_view name, int status) const;
};

// PTX for a virtual architecture such as "compute_80", a cubin for a real one such as "sm_90".
std::string compile_with_nvrtc(std::string_view source, const std::string& name,
                               const std::string& architecture);

}  // namespace tenon::cuda
