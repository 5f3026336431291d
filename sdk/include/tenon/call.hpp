// The C++ layer's link to the kernel: the current call, errors, and the exception barrier.
// The layer is compiled into each plugin; none of its types crosses the ABI.
#pragma once

#include <tenon/plugin.h>

#include <exception>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace tenon {

namespace detail {

struct ThreadState {
  TenonCall* call = nullptr;
  TenonLocation location{};  // given to new nodes
};

inline const TenonHost* host = nullptr;
inline thread_local ThreadState state;

}  // namespace detail

inline TenonStr to_abi(std::string_view text) { return {text.data(), text.size()}; }
inline std::string_view from_abi(TenonStr text) { return {text.data, text.length}; }

// Throw this when the user's input is at fault. Any other exception counts as the plugin's bug.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message) : Error(detail::state.location, message) {}
  Error(TenonLocation where, const std::string& message)
      : std::runtime_error(message), where_(where) {}

  [[nodiscard]] TenonLocation where() const { return where_; }

 private:
  TenonLocation where_;
};

// A failure that the kernel already knows about, on its way out of the plugin.
struct Reported {
  TenonStatus status;
};

inline void check(TenonStatus status) {
  if (status != TENON_OK) throw Reported{status};
}

// The message of the failure that a service or `run_passes` has just reported.
inline std::string last_failure() {
  return std::string(from_abi(detail::host->last_failure(detail::state.call)));
}

// That of the innermost `At`.
inline TenonLocation current_location() { return detail::state.location; }

// While it lives, new nodes and errors without a location of their own get this one.
class At {
 public:
  explicit At(TenonLocation where) : outer_(detail::state.location) {
    if (where.file != 0) detail::state.location = where;
  }
  At(const At&) = delete;
  At& operator=(const At&) = delete;
  ~At() { detail::state.location = outer_; }

 private:
  TenonLocation outer_;
};

// While it lives, this thread works on behalf of `call`.
class Within {
 public:
  explicit Within(TenonCall* call) : outer_(std::exchange(detail::state, {call, {}})) {}
  Within(const Within&) = delete;
  Within& operator=(const Within&) = delete;
  ~Within() { detail::state = outer_; }

 private:
  detail::ThreadState outer_;
};

// The body of every function in a table: runs `work`, and turns exceptions into a status.
template <typename Work>
TenonStatus guarded(TenonCall* call, Work&& work) noexcept {
  const Within within(call);
  try {
    std::forward<Work>(work)();
    return TENON_OK;
  } catch (const Reported& failure) {
    return failure.status;
  } catch (const Error& error) {
    detail::host->diagnose(call, TENON_ERROR, error.where(), to_abi(error.what()));
    return TENON_BAD_INPUT;
  } catch (const std::exception& error) {
    detail::host->diagnose(call, TENON_ERROR, {}, to_abi(error.what()));
  } catch (...) {
    detail::host->diagnose(call, TENON_ERROR, {}, to_abi("an unknown exception was thrown"));
  }
  return TENON_FAULT;
}

inline void warn(TenonLocation where, std::string_view message) {
  detail::host->diagnose(detail::state.call, TENON_WARNING, where, to_abi(message));
}

// Says why something was, or was not, done. Shown on request.
inline void remark(TenonLocation where, std::string_view message) {
  detail::host->diagnose(detail::state.call, TENON_REMARK, where, to_abi(message));
}

inline void metric(std::string_view name, double value) {
  detail::host->metric(detail::state.call, to_abi(name), value);
}

// Reports progress, from 0 to 1. False once the user has cancelled.
[[nodiscard]] inline bool keep_going(double done) {
  return detail::host->progress(detail::state.call, done) == 0;
}

// A component of another plugin: `check(packer->pack(packer.call, ...))`.
template <typename Table>
struct Service {
  const Table* table = nullptr;
  TenonCall* call = nullptr;

  explicit operator bool() const { return table != nullptr; }
  const Table* operator->() const { return table; }

  // For a result that breaks the interface's rules: fails, as the service's fault.
  [[noreturn]] void blame(std::string_view what) const {
    detail::host->diagnose(call, TENON_ERROR, {}, to_abi(what));
    throw Reported{TENON_FAULT};
  }
};

enum class Need : bool { kOptional, kRequired };

template <typename Table>
Service<Table> acquire(std::string_view interface, std::string_view name, Need need) {
  TenonService service{};
  check(detail::host->acquire(detail::state.call, to_abi(interface), to_abi(name),
                              static_cast<int32_t>(need), &service));
  return {static_cast<const Table*>(service.table), service.call};
}

}  // namespace tenon
