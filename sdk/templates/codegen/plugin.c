/* Lists the functions of a module in functions.txt. */
#include <stdlib.h>
#include <string.h>
#include <tenon/codegen.h>

TENON_MANIFEST(
    "name = 'PLUGIN_NAME'\n"
    "version = '0.1.0'\n"
    "help = 'Provides one codegen.'\n"
    "[codegen.PLUGIN_NAME]\n"
    "help = 'Lists the functions of a module in functions.txt.'\n"
    "provides = ['supplement']  # so the target's own generator runs too\n");

static const TenonHost* host;

static TenonNode make_str(TenonCall* call, const char* text) {
  return host->make(call, &(TenonView){.kind = TENON_KIND_Str, .text = {text, strlen(text)}});
}

static TenonStatus out_of_memory(TenonCall* call) {
  host->diagnose(call, TENON_ERROR, (TenonLocation){0}, (TenonStr)TENON_STR("out of memory"));
  return TENON_BAD_INPUT;
}

static TenonNode make_map(TenonCall* call, const char* key, TenonNode value) {
  const TenonAttr entry = {make_str(call, key), value};
  return host->make(call, &(TenonView){.kind = TENON_KIND_Map, .attrs = &entry, .attr_count = 1});
}

static TenonStatus generate(TenonCall* call, TenonNode module, TenonNode* artifact) {
  const TenonView* functions = host->view(call, module);
  size_t length = 0;
  for (uint32_t index = 0; index < functions->operand_count; ++index)
    length += host->view(call, functions->operands[index])->text.length + 1;
  char* text = calloc(length + 1, 1);
  if (text == NULL) return out_of_memory(call);
  char* end = text;
  for (uint32_t index = 0; index < functions->operand_count; ++index) {
    const TenonStr name = host->view(call, functions->operands[index])->text;
    memcpy(end, name.data, name.length);
    end += name.length;
    *end++ = '\n';
  }
  *artifact = make_map(call, "files", make_map(call, "functions.txt", make_str(call, text)));
  free(text);
  return TENON_OK;
}

const void* tenon_plugin_query(const TenonHost* kernel, TenonStr interface, TenonStr name) {
  static const TenonCodegen table = {.size = sizeof(table), .generate = generate};
  host = kernel;
  const int is_ours =
      strcmp(interface.data, TENON_CODEGEN) == 0 && strcmp(name.data, "PLUGIN_NAME") == 0;
  return is_ours ? &table : NULL;
}
