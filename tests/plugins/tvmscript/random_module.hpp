#pragma once

#include <string_view>
#include <tenon/node.hpp>

// A valid but meaningless module, from a file that holds a seed.
tenon::Node random_module(std::string_view path, std::string_view seed);
