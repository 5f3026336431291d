// Whether the threads that store to one shared element, in one statement, store one value.
#pragma once

#include "cuda_dyn_shared/footprint.hpp"

namespace tenon::cuda_dyn_shared {

enum class Agreement : uint8_t {
  kSure,
  kUnknown,  // the value is one that each thread keeps for itself
  kNone,     // it follows from thread indices in which they differ
};

// The site must be a store's.
Agreement agreement_at(size_t site, const Flow& flow, Effects& effects);

}  // namespace tenon::cuda_dyn_shared
