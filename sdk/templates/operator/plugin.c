/* An operator: its meaning, and a pass that turns it into loops. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tenon/kind_services.h>
#include <tenon/pass.h>

enum {
  kFloat32 = TENON_CODE_FLOAT | 32 << 8 | 1 << 16, /* code, bits and lanes */
  kBool = TENON_CODE_BOOL | 8 << 8 | 1 << 16,
  kMostAxes = 8
};

static const char kSoftsign[] = "PLUGIN_IDENTIFIER.softsign";
static const TenonHost* host;

static TenonNode make(TenonCall* call, TenonKind kind, TenonNode type, const char* text,
                      const TenonNode* operands, uint32_t count) {
  return host->make(call, &(TenonView){.kind = kind,
                                       .type = type,
                                       .text = {text, strlen(text)},
                                       .operands = operands,
                                       .operand_count = count});
}

static TenonNode combine(TenonCall* call, TenonKind kind, TenonNode a, TenonNode b) {
  return make(call, kind, 0, "", (TenonNode[]){a, b}, 2);
}

/* Null, after an error, unless `x` is a tensor of float32. */
static const TenonView* float_tensor(TenonCall* call, const TenonView* node, TenonNode x) {
  const TenonView* type = host->view(call, host->view(call, x)->type);
  if (type->kind == TENON_KIND_TensorType &&
      host->view(call, type->operands[1])->integer == kFloat32 &&
      host->view(call, type->operands[0])->operand_count <= kMostAxes) {
    return type;
  }
  host->diagnose(call, TENON_ERROR, node->location,
                 (TenonStr)TENON_STR("softsign takes one tensor of float32, of up to 8 axes"));
  return NULL;
}

static TenonStatus evaluate(TenonCall* call, TenonNode node, const DLTensor* operands,
                            uint64_t operand_count, const DLTensor* results,
                            uint64_t result_count) {
  (void)operand_count;
  (void)result_count;
  const TenonView* view = host->view(call, node);
  if (float_tensor(call, view, view->operands[0]) == NULL) return TENON_BAD_INPUT;
  int64_t count = 1;
  for (int axis = 0; axis < results->ndim; ++axis) count *= results->shape[axis];
  const float* x = operands->data;
  float* y = results->data;
  for (int64_t at = 0; at < count; ++at) y[at] = x[at] / (x[at] < 0 ? 1 - x[at] : 1 + x[at]);
  return TENON_OK;
}

/* 0 if the node is something else. An importer keeps a custom operator as `nn.opaque`. */
static TenonNode input_of_softsign(TenonCall* call, const TenonView* node) {
  const char* kind = host->kind_info(call, node->kind)->name.data;
  if (strcmp(kind, kSoftsign) == 0) return node->operands[0];
  if (strcmp(kind, "nn.opaque") != 0) return 0;
  const TenonView* inputs = host->view(call, node->operands[0]);
  for (uint32_t index = 0; index < node->attr_count && inputs->operand_count == 1; ++index) {
    const char* key = host->view(call, node->attrs[index].key)->text.data;
    const TenonNode value = node->attrs[index].value;
    if (strcmp(key, "name") == 0 && strcmp(host->view(call, value)->text.data, "Softsign") == 0)
      return inputs->operands[0];
  }
  return 0;
}

static TenonNode make_buffer(TenonCall* call, const char* name, TenonNode shape, TenonNode dtype) {
  const TenonNode pointer = make(call, TENON_KIND_PointerType, 0, "", &dtype, 1);
  const TenonNode parts[] = {make(call, TENON_KIND_Var, pointer, name, NULL, 0), shape};
  return make(call, TENON_KIND_Buffer, dtype, name, parts, 2);
}

static TenonNode softsign_func(TenonCall* call, const char* name, const TenonView* tensor) {
  const TenonView* shape = host->view(call, tensor->operands[0]);
  const TenonNode float32 = tensor->operands[1];
  const uint32_t rank = shape->operand_count;
  TenonNode extents[kMostAxes] = {0};
  TenonNode access[2 + kMostAxes] = {0}; /* a buffer and perhaps a value, then the counters */
  TenonNode* counters = access + 2;
  for (uint32_t axis = 0; axis < rank; ++axis) {
    /* A func has symbols of its own, which take their values from its arguments. */
    const TenonView* extent = host->view(call, shape->operands[axis]);
    extents[axis] = extent->kind == TENON_KIND_Int
                        ? extent->handle
                        : make(call, TENON_KIND_Var, extent->type, "n", NULL, 0);
    counters[axis] = make(call, TENON_KIND_Var, extent->type, "i", NULL, 0);
  }
  const TenonNode own_shape = make(call, TENON_KIND_List, 0, "", extents, rank);
  const TenonNode input = make_buffer(call, "input", own_shape, float32);
  const TenonNode output = make_buffer(call, "output", own_shape, float32);

  access[1] = input;
  const TenonNode x = make(call, TENON_KIND_Load, 0, "", access + 1, 1 + rank);
  const TenonNode magnitude = make(call, TENON_KIND_Abs, 0, "", &x, 1);
  const TenonNode one =
      host->make(call, &(TenonView){.kind = TENON_KIND_Float, .type = float32, .real = 1});
  access[0] = output;
  access[1] = combine(call, TENON_KIND_Div, x, combine(call, TENON_KIND_Add, magnitude, one));
  TenonNode body = make(call, TENON_KIND_Store, 0, "", access, 2 + rank);
  for (uint32_t axis = rank; axis-- > 0;) {
    const TenonNode type = host->view(call, extents[axis])->type;
    const TenonNode zero = make(call, TENON_KIND_Int, type, "", NULL, 0);
    const TenonNode parts[] = {counters[axis], zero, extents[axis], body};
    body = make(call, TENON_KIND_For, 0, "", parts, 4);
  }

  const TenonNode flag =
      host->make(call, &(TenonView){.kind = TENON_KIND_DataType, .integer = kBool});
  const TenonAttr hidden = {
      make(call, TENON_KIND_Str, 0, "hidden", NULL, 0),
      host->make(call, &(TenonView){.kind = TENON_KIND_Int, .type = flag, .integer = 1})};
  const TenonNode parts[] = {combine(call, TENON_KIND_List, input, output), body};
  return host->make(call, &(TenonView){.kind = TENON_KIND_Func,
                                       .text = {name, strlen(name)},
                                       .operands = parts,
                                       .operand_count = 2,
                                       .attrs = &hidden,
                                       .attr_count = 1});
}

typedef struct {
  TenonNode* functions; /* the module's own, then the added ones */
  uint32_t count;
  TenonStatus status;
} Lowering;

static int add_function(Lowering* lowering, TenonNode function) {
  TenonNode* longer = realloc(lowering->functions, (lowering->count + 1) * sizeof(TenonNode));
  if (longer == NULL) {
    lowering->status = TENON_FAULT;
    return 0;
  }
  lowering->functions = longer;
  longer[lowering->count++] = function;
  return 1;
}

static TenonNode call_of_loops(TenonCall* call, const TenonView* node, TenonNode x,
                               Lowering* lowering) {
  const TenonView* tensor = float_tensor(call, node, x);
  if (tensor == NULL) {
    lowering->status = TENON_BAD_INPUT;
    return x;
  }
  char name[sizeof("PLUGIN_IDENTIFIER_softsign_4294967295")];
  snprintf(name, sizeof(name), "PLUGIN_IDENTIFIER_softsign_%u", lowering->count);
  add_function(lowering, softsign_func(call, name, tensor));
  const TenonNode parts[] = {make(call, TENON_KIND_Global, 0, name, NULL, 0),
                             make(call, TENON_KIND_List, 0, "", &x, 1)};
  return make(call, TENON_KIND_CallTir, node->type, "", parts, 2);
}

/* Gives the node itself if nothing in it changes. */
static TenonNode rewrite(TenonCall* call, TenonNode node, Lowering* lowering) {
  TenonView view = *host->view(call, node);
  const TenonNode x = input_of_softsign(call, &view);
  if (x != 0) return call_of_loops(call, &view, rewrite(call, x, lowering), lowering);
  if (view.operand_count == 0 || view.kind == TENON_KIND_Func) return node;
  TenonNode* operands = malloc(view.operand_count * sizeof(TenonNode));
  if (operands == NULL) {
    lowering->status = TENON_FAULT;
    return node;
  }
  int changed = 0;
  for (uint32_t index = 0; index < view.operand_count; ++index) {
    operands[index] = rewrite(call, view.operands[index], lowering);
    changed |= operands[index] != view.operands[index];
  }
  view.operands = operands;
  if (changed) node = host->make(call, &view);
  free(operands);
  return node;
}

static TenonStatus lower(TenonCall* call, TenonNode module, TenonNode* result) {
  TenonView view = *host->view(call, module);
  Lowering lowering = {.status = TENON_OK};
  for (uint32_t index = 0; index < view.operand_count; ++index) {
    if (!add_function(&lowering, view.operands[index])) break;
  }
  for (uint32_t index = 0; index < view.operand_count && lowering.status == TENON_OK; ++index) {
    const TenonNode function = rewrite(call, view.operands[index], &lowering);
    lowering.functions[index] = function;
  }
  view.operands = lowering.functions;
  view.operand_count = lowering.count;
  *result = host->make(call, &view);
  free(lowering.functions);
  return lowering.status;
}

const void* tenon_plugin_query(const TenonHost* kernel, TenonStr interface, TenonStr name) {
  static const TenonEvaluator meaning = {.size = sizeof(meaning), .evaluate = evaluate};
  static const TenonPass pass = {.size = sizeof(pass), .run = lower};
  host = kernel;
  if (strcmp(interface.data, TENON_EVALUATOR) == 0 && strcmp(name.data, kSoftsign) == 0)
    return &meaning;
  const int is_pass =
      strcmp(interface.data, TENON_PASS) == 0 && strcmp(name.data, "PLUGIN_NAME") == 0;
  return is_pass ? &pass : NULL;
}
