// The functions of C's math.h that are not core kinds. The kind "math.NAME" is C's NAME.
#pragma once

#include <tenon/kind_services.hpp>
#include <tenon/sdk.hpp>

namespace tenon::tvmscript {

// Brings vectors and 16-bit floats to what C has. None if the node is that already.
Node expand_math(Node node);
void evaluate_math(Node node, std::span<const DLTensor> operands,
                   std::span<const DLTensor> results);
std::optional<Emitted> emit_math(Node node, const std::vector<std::string>& operands);

}  // namespace tenon::tvmscript
