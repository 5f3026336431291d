// Chooses the gaps that get a barrier.
#pragma once

#include "cuda_dyn_shared/layout.hpp"

namespace tenon::cuda_dyn_shared {

// Enough for the data flow, and such that none can go. Among such choices it seeks a low layout.
Barriers barriers_for_data(const Flow& flow, Hazards& hazards, Placer& placer);

// The same, but keeps whichever further barriers the layout needs to stay acceptable.
Barriers barriers_for_space(const Flow& flow, Hazards& hazards, Placer& placer,
                            const std::function<bool(const Layout&)>& is_acceptable);

// For comparing layouts while barriers are chosen.
inline constexpr double kTrialEffort = 0.001;

}  // namespace tenon::cuda_dyn_shared
