/* A DRAFT: this header makes no promise, and may change in any release.
 *
 * Services that make a kind of the category `value` an operator. docs/graphs.md has examples. Each
 * is named after its kind, and listed under `services` in that kind's row.
 *
 *   A primitive has an inferrer and a lowering.
 *   A composite has an inferrer and a definition. Passes see it, and it is replaced when lowered.
 *   A format's own operator has only a definition. `specialize` replaces it at once. */
#ifndef TENON_DRAFT_GRAPH_SERVICES_H
#define TENON_DRAFT_GRAPH_SERVICES_H

#include <tenon/plugin.h>

#define TENON_INFERRER "tenon.infer/1"
typedef struct TenonInferrer {
  uint64_t size;

  /* The result's type, from the operands and attributes, which it checks. It ignores the node's. */
  TenonStatus (*infer)(TenonCall* call, TenonNode node, TenonNode* type);
} TenonInferrer;

#define TENON_LOWERING "tenon.lowering/1"
typedef struct TenonLowering {
  uint64_t size;

  /* Plain loops, which are the operator's meaning. `buffers` is a `list`: one for each tensor among
   * the operands, then one for each result. The loops may use the symbols of the node and of those
   * shapes. A loop is marked parallel where its iterations are independent. */
  TenonStatus (*lower)(TenonCall* call, TenonNode node, TenonNode buffers, TenonNode* body);
} TenonLowering;

#define TENON_DEFINITION "tenon.definition/1"
typedef struct TenonDefinition {
  uint64_t size;

  /* The operator in terms of others. `answer` is a `map`, in which each of these may be absent:
   *
   *   "body"    A value, or the statements of a graph that end in a `return`.
   *   "wanted"  An operand whose elements are not known, and would decide a shape or a branch.
   *   "lack"    A `str` that says what is not supported, if that is why there is no body.
   *
   * An operand may have the type `nn.unknown` after such a lack, and then there is no body. */
  TenonStatus (*define)(TenonCall* call, TenonNode node, TenonNode* answer);
} TenonDefinition;

#endif
