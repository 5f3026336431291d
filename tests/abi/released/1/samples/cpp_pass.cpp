// Marks short loops for unrolling.
#include <tenon/sdk.hpp>

namespace {

using namespace tenon;

Node unroll_short_loops(Node module) {
  const int64_t longest = option("longest").integer();
  return rewrite(module, [&](Node node) {
    const For loop{node};
    if (!loop || loop.mode().text() != "serial") return node;
    const auto count = (loop.stop() - loop.start()).constant();
    return count && *count <= longest ? node.with_attr("mode", str("unroll")) : node;
  });
}

}  // namespace

TENON_PLUGIN(R"(
name = 'old-cpp-pass'
version = '0.1.0'
help = 'Provides one pass.'

[pass.old-cpp-pass]
help = 'Marks short loops for unrolling.'
options.longest = { type = 'int', default = 4, help = 'The most iterations.' }
)",
             pass<unroll_short_loops>("old-cpp-pass"));
