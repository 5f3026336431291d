// Turns a plain function into the service of tenon/draft/cpu_probe.h.
#pragma once

#include <tenon/draft/cpu_probe.h>

#include <tenon/components.hpp>

namespace tenon {

// bool has(std::string_view feature), which must not throw.
template <auto Has>
Component cpu_probe(std::string_view isa) {
  static constexpr TenonCpuProbe kTable{
      sizeof(TenonCpuProbe), [](TenonStr feature) -> int32_t { return Has(from_abi(feature)); }};
  return {TENON_CPU_PROBE, isa, &kTable};
}

}  // namespace tenon
