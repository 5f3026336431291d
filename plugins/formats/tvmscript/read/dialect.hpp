// Which TVM version's meaning counts where a spelling changed.
#pragma once

#include <span>
#include <string_view>

#include "tvmscript/python/tokens.hpp"

namespace tenon::tvmscript {

enum class Dialect : uint8_t { kUnknown, kV10, kV18, kV26 };

// By the file's first line, else by the option, else by spellings that only one version has.
Dialect choose_dialect(std::string_view source, std::span<const Token> tokens);

}  // namespace tenon::tvmscript
