/* Reads a number as a program that gives it. */
#include <stdlib.h>
#include <string.h>
#include <tenon/importer.h>

TENON_MANIFEST(
    "name = 'old-importer'\n"
    "version = '0.1.0'\n"
    "help = 'Provides one importer.'\n"
    "[importer.old-importer]\n"
    "help = 'Reads a number as a program that gives it.'\n"
    "extensions = ['.old-importer']\n"
    "pipeline = 'host'\n");

static const TenonHost* host;

static TenonNode make(TenonCall* call, TenonKind kind, TenonNode type, const char* name,
                      const TenonNode* operands, uint32_t count) {
  return host->make(call, &(TenonView){.kind = kind,
                                       .type = type,
                                       .text = {name, strlen(name)},
                                       .operands = operands,
                                       .operand_count = count});
}

static TenonNode make_int(TenonCall* call, int64_t value) {
  return host->make(call, &(TenonView){.kind = TENON_KIND_Int, .integer = value});
}

static TenonStatus read_number(TenonCall* call, TenonStr path, TenonStr contents,
                               TenonNode* module) {
  char* end = NULL;
  const long long number = strtoll(contents.data, &end, 10);
  if (end == contents.data || end + strspn(end, " \r\n") != contents.data + contents.length ||
      number < INT32_MIN || number > INT32_MAX) {
    const TenonLocation where = {make(call, TENON_KIND_Str, 0, path.data, NULL, 0), 1, 1};
    host->diagnose(call, TENON_ERROR, where,
                   (TenonStr)TENON_STR("this is not a number of 32 bits"));
    return TENON_BAD_INPUT;
  }
  const TenonNode one = make_int(call, 1);
  const TenonNode int32 = host->view(call, one)->type;
  const TenonNode pointer = make(call, TENON_KIND_PointerType, 0, "", &int32, 1);
  const TenonNode layout[] = {make(call, TENON_KIND_Var, pointer, "number", NULL, 0),
                              make(call, TENON_KIND_List, 0, "", &one, 1)};
  const TenonNode result = make(call, TENON_KIND_Buffer, int32, "number", layout, 2);
  const TenonNode stored[] = {result, make_int(call, number), make_int(call, 0)};
  const TenonNode parts[] = {make(call, TENON_KIND_List, 0, "", &result, 1),
                             make(call, TENON_KIND_Store, 0, "", stored, 3)};
  const TenonNode entry = make(call, TENON_KIND_Func, 0, "main", parts, 2);
  *module = make(call, TENON_KIND_Module, 0, "", &entry, 1);
  return TENON_OK;
}

const void* tenon_plugin_query(const TenonHost* kernel, TenonStr interface, TenonStr name) {
  static const TenonImporter table = {.size = sizeof(table), .read = read_number};
  host = kernel;
  const int is_ours =
      strcmp(interface.data, TENON_IMPORTER) == 0 && strcmp(name.data, "old-importer") == 0;
  return is_ours ? &table : NULL;
}
