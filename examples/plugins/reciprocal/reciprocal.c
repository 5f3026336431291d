/* A pass in plain C. It turns a float division by a power of two into a multiplication, which is
 * quicker and gives the same bits.
 *
 *   cc -shared -fPIC -I path/to/sdk/include reciprocal.c -o reciprocal.so -lm */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <tenon/pass.h>

TENON_MANIFEST(
    "name = 'reciprocal'\n"
    "version = '1.0.0'\n"
    "help = 'An example of a plugin in C.'\n"
    "[pass.multiply-by-reciprocal]\n"
    "help = 'Turns x / 4.0 into x * 0.25.'\n");

static const TenonHost* host;

/* The bounds keep the reciprocal exact even in float16. */
static int is_power_of_two(const TenonView* number) {
  int exponent = 0;
  return number->kind == TENON_KIND_Float && fabs(frexp(number->real, &exponent)) == 0.5 &&
         abs(exponent) < 14;
}

/* Gives the node itself if nothing in it changes, and 0 on failure. */
static TenonNode rewrite(TenonCall* call, TenonNode node, int* count) {
  TenonView view = *host->view(call, node);
  if (view.operand_count == 0) return node;
  TenonNode* operands = malloc(view.operand_count * sizeof(TenonNode));
  if (operands == NULL) return 0;
  int changed = 0;
  for (uint32_t index = 0; index < view.operand_count; ++index) {
    operands[index] = rewrite(call, view.operands[index], count);
    changed |= operands[index] != view.operands[index];
  }
  if (view.kind == TENON_KIND_Div && view.operand_count == 2 &&
      is_power_of_two(host->view(call, operands[1]))) {
    TenonView reciprocal = *host->view(call, operands[1]);
    reciprocal.real = 1 / reciprocal.real;
    operands[1] = host->make(call, &reciprocal);
    view.kind = TENON_KIND_Mul;
    changed = 1;
    ++*count;
  }
  view.operands = operands;
  if (changed) node = host->make(call, &view);
  free(operands);
  return node;
}

static TenonStatus run(TenonCall* call, TenonNode module, TenonNode* result) {
  int count = 0;
  *result = rewrite(call, module, &count);
  host->metric(call, (TenonStr)TENON_STR("reciprocal.divisions"), count);
  return TENON_OK;
}

const void* tenon_plugin_query(const TenonHost* kernel, TenonStr interface, TenonStr name) {
  static const TenonPass table = {sizeof(TenonPass), run};
  host = kernel;
  const int is_ours =
      strcmp(interface.data, TENON_PASS) == 0 && strcmp(name.data, "multiply-by-reciprocal") == 0;
  return is_ours ? &table : NULL;
}
