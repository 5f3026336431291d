// The services of the primitives and composites, and the loops that `lower-nn` gives them.
#pragma once

#include <tenon/draft/graph_services.hpp>

namespace tenon::nn::primitives {

Node infer(Node node);
Node lower(Node node, const Nodes& buffers);
tensors::Definition define(Node node);

// Plain nests, or where the target is a CPU the ones that suit it. Splittable ones declare no
// views.
Node with_nests(Node module, bool is_splittable);

// The same for a GPU.
Node with_gpu_nests(Node module);

}  // namespace tenon::nn::primitives
