// The operators' syntax, and their pass. A call states no type, as in TVM: it is inferred here.
#include <fmt/core.h>

#include <tenon/draft/graph_rewriter.hpp>
#include <tenon/kind_services.hpp>

#include "relax/operators.hpp"

namespace tenon::relax {
namespace {

// TVM writes extents as int64, and a printed module must read back as it was.
Node spelt_like_operands(Node type, const Nodes& operands) {
  const Node shape = map_operands(type[0], [&](Node extent) {
    for (const Node operand : operands) {
      for (const Node own : shape_of(operand)) {
        if (tensors::Extent(own) == tensors::Extent(extent)) return own;
      }
    }
    return extent;
  });
  return tensor_type(shape, type.dtype());
}

Node parse(std::string_view spelling, Node arguments) {
  Draft call(find_kind(fmt::format("{}{}", kPrefix, spelling.substr(spelling.rfind('.') + 1))));
  size_t position = 0;
  size_t keywords = 0;
  for (const TenonField& field : fields_of(*kind_info(call.kind))) {
    const std::string_view name = from_abi(field.name);
    const bool is_named = position >= arguments.size() && arguments.attr(name);
    const Node value = is_named ? arguments.attr(name) : arguments[position];
    keywords += is_named ? 1 : 0;
    ++position;
    if ((field.flags & TENON_FIELD_ATTR) == 0) {
      call.operands.push_back(value);
    } else if (value) {
      call.attrs.emplace_back(name, value);
    }
  }
  if (arguments.size() > position || arguments.attrs().size() > keywords)
    throw Error(fmt::format("{} is given an argument that it does not take", spelling));
  for (const Node operand : call.operands) {
    if (!operand.type().is<TensorType>())
      throw Error(fmt::format("{} takes {} plain tensors", spelling, call.operands.size()));
  }
  call.type = spelt_like_operands(defined(call.make()).type(), call.operands);
  return call.make();
}

Node print(Node call) { return make(List::kKind, call.operands(), call.attrs()); }

tensors::Definition define(Node call) { return {defined(call)}; }

// A product reads through a permutation before it.
Node lower(Node module) {
  const Node expanded = tensors::map_graphs(module, [](Graph graph) {
    tensors::Rewriter rewriter;
    return rewriter.rewrite(graph, [&](Node value) -> Node {
      if (!rewriter.original().kind_name().starts_with(kPrefix)) return {};
      if (value.kind_name().starts_with(kPrefix)) return tensors::checked_definition(value);
      return tensors::without_transposed_factors(value, rewriter);
    });
  });
  // `lower-nn` has a better nest for a softmax.
  return tensors::with_plain_nests(expanded, {},
                                   [](Node value) { return value.is<tensors::op::Softmax>(); });
}

}  // namespace
}  // namespace tenon::relax

TENON_COMPONENTS(tenon::pass<tenon::relax::lower>("lower-relax"),
                 tenon::syntax<tenon::relax::parse, tenon::relax::print>("relax.*"),
                 tenon::tensors::definer<tenon::relax::define>("relax.*"));
