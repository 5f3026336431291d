/* Writes the dot product of an instruction set. All else comes from the kinds' definitions. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tenon/kind_services.h>

/* Stands for the chip's own instruction. */
static const char kDot[] =
    "static inline tenon_int32x4 PLUGIN_IDENTIFIER_dot(tenon_int32x4 sum, tenon_int8x4 a,\n"
    "    tenon_int8x16 b) {\n"
    "  for (int lane = 0; lane < 16; ++lane) sum[lane / 4] += a[lane % 4] * b[lane];\n"
    "  return sum;\n"
    "}\n";

static const TenonHost* host;

static TenonNode make_str(TenonCall* call, const char* text) {
  return host->make(call, &(TenonView){.kind = TENON_KIND_Str, .text = {text, strlen(text)}});
}

static int has_integers(TenonCall* call, TenonNode node, int bits, int lanes) {
  const int64_t dtype = host->view(call, host->view(call, node)->type)->integer;
  return dtype == (TENON_CODE_INT | bits << 8 | lanes << 16);
}

static TenonStatus emit_dot(TenonCall* call, TenonNode node, TenonNode operands, TenonNode* code,
                            TenonNode* declarations) {
  const TenonNode* parts = host->view(call, node)->operands;
  if (!has_integers(call, parts[0], 32, 4) || !has_integers(call, parts[1], 8, 4) ||
      !has_integers(call, parts[2], 8, 16)) {
    return TENON_OK; /* with no code, which leaves it to the kind's definition */
  }
  static const char kCall[] = "PLUGIN_IDENTIFIER_dot(%s, %s, %s)";
  const TenonNode* texts = host->view(call, operands)->operands;
  const TenonStr sum = host->view(call, texts[0])->text;
  const TenonStr a = host->view(call, texts[1])->text;
  const TenonStr b = host->view(call, texts[2])->text;
  const size_t room = sizeof(kCall) + sum.length + a.length + b.length;
  char* text = malloc(room);
  if (text == NULL) return TENON_FAULT;
  snprintf(text, room, kCall, sum.data, a.data, b.data);
  *code = make_str(call, text);
  free(text);
  const TenonNode helper = make_str(call, kDot);
  *declarations = host->make(
      call, &(TenonView){.kind = TENON_KIND_List, .operands = &helper, .operand_count = 1});
  return TENON_OK;
}

const void* tenon_plugin_query(const TenonHost* kernel, TenonStr interface, TenonStr name) {
  static const TenonEmitter table = {.size = sizeof(table), .emit = emit_dot};
  host = kernel;
  const int is_ours =
      strcmp(interface.data, TENON_EMITTER) == 0 && strcmp(name.data, "tile.dot@PLUGIN_NAME") == 0;
  return is_ours ? &table : NULL;
}
