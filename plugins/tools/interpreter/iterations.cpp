#include "interpreter/iterations.hpp"

#include <fmt/core.h>

#include <tenon/module.hpp>

namespace tenon::interpreter {

For Iterations::loop_since(uint32_t time) const {
  for (const Loop& loop : loops_) {
    if (loop.began <= time && time < loop.iteration_began) return loop.node;
  }
  return {};
}

void Iterations::note(Use& byte, bool writes, Node owner) const {
  const For wrote = loop_since(byte.written);
  const For read = loop_since(byte.read);
  if (const For loop = wrote || !writes ? wrote : read) {
    throw Error(fmt::format(
        "the loop over '{}' is marked {}, but this {} a byte of '{}' that another iteration {}",
        loop.var().text(), loop.mode().text(), writes ? "writes" : "reads", label_of(owner),
        wrote ? "writes" : "reads"));
  }
  if (writes) byte.written = now_;
  // Another iteration's read must not be forgotten for this one's.
  if (!writes && !read) byte.read = now_;
}

}  // namespace tenon::interpreter
