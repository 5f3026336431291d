// The known-answer test for a board: answers from the interpreter, and C that checks them.
#pragma once

#include <string>

#include "c/program.hpp"

namespace tenon::c {

// The pass: runs a graph on generated inputs, and keeps its outputs in the module's attributes.
Node record_answers(Node module);

struct SelfTest {
  std::string declaration;  // for the header
  std::string source;
};

// Both are empty unless the module holds answers that suit its entry.
SelfTest self_test_of(const Program& program);

}  // namespace tenon::c
