// A model from Vela as C that calls Arm's Ethos-U core driver.
#pragma once

#include <tenon/kind_services.hpp>

namespace tenon::ethosu_reorder {

// The pass: replaces each `npu.ethos_u` by a call_tir of a func that runs it.
Node call_driver(Node module);

// The expander of `npu.ethos_u`, which has no meaning but the NPU's.
Node refuse_without_npu(Node node);

std::optional<Emitted> emit_invoke(Node node, const std::vector<std::string>& operands);
std::optional<Emitted> emit_copy(Node node, const std::vector<std::string>& operands);

}  // namespace tenon::ethosu_reorder
