/* Has the interpreter run a module, and counts the runs. */
#include <stdlib.h>
#include <string.h>
#include <tenon/device.h>

TENON_MANIFEST(
    "name = 'old-device'\n"
    "version = '0.1.0'\n"
    "help = 'Provides one device.'\n"
    "[device.old-device]\n"
    "help = 'Has the interpreter run a module, and counts the runs.'\n"
    "runs = 'module'\n");

static const TenonHost* host;

typedef struct Instance {
  const TenonDevice* device;
  void* inner;
  double runs;
} Instance;

static TenonStatus find_interpreter(TenonCall* call, TenonService* service) {
  return host->acquire(call, (TenonStr)TENON_STR(TENON_DEVICE), (TenonStr)TENON_STR("interpreter"),
                       1, service);
}

static TenonStatus out_of_memory(TenonCall* call) {
  host->diagnose(call, TENON_ERROR, (TenonLocation){0}, (TenonStr)TENON_STR("out of memory"));
  return TENON_BAD_INPUT;
}

static TenonStatus open_module(TenonCall* call, TenonNode module, const TenonMemory* memory,
                               void** self) {
  TenonService service;
  TenonStatus status = find_interpreter(call, &service);
  if (status != TENON_OK) return status;
  Instance* instance = calloc(1, sizeof(Instance));
  if (instance == NULL) return out_of_memory(call);
  instance->device = service.table;
  status = instance->device->open(service.call, module, memory, &instance->inner);
  if (status == TENON_OK) *self = instance;
  if (status != TENON_OK) free(instance);
  return status;
}

static TenonStatus run(TenonCall* call, void* self, const TenonArguments* arguments) {
  Instance* instance = self;
  TenonService service;
  const TenonStatus status = find_interpreter(call, &service);
  if (status != TENON_OK) return status;
  host->metric(call, (TenonStr)TENON_STR("old-device.runs"), ++instance->runs);
  return instance->device->run(service.call, instance->inner, arguments);
}

static void close_instance(void* self) {
  Instance* instance = self;
  instance->device->close(instance->inner);
  free(instance);
}

const void* tenon_plugin_query(const TenonHost* kernel, TenonStr interface, TenonStr name) {
  static const TenonDevice table = {
      .size = sizeof(table), .open = open_module, .run = run, .close = close_instance};
  host = kernel;
  const int is_ours =
      strcmp(interface.data, TENON_DEVICE) == 0 && strcmp(name.data, "old-device") == 0;
  return is_ours ? &table : NULL;
}
