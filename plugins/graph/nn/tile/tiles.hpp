// The tile intrinsics: the few steps of an inner loop that each instruction set does its own way.
// Their expanders define them; manifest.toml has their signatures.
#pragma once

#include <tenon/sdk.hpp>

namespace tenon::nn::tile {

// For checking an intrinsic's node.
void require(Node node, bool holds, std::string_view what);
bool all_have_type(const Nodes& values, tenon::DType type);

Node dot(Node sum, Node a, Node b);
Node rescale(Node value, Node multiplier, Node shift);
Node rescale_up(Node value, Node multiplier, Node shift);
Node narrow(const Nodes& values, int64_t zero_point, int64_t low, int64_t high);
Node interleave(Node to, const Nodes& rows);
Node store_first(Node to, Node value, int64_t count);

Node expand_dot(Node node);
Node expand_rescale(Node node);
Node expand_rescale_up(Node node);
Node expand_narrow(Node node);
Node expand_interleave(Node node);
Node expand_store_first(Node node);

}  // namespace tenon::nn::tile
