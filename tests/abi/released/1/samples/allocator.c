/* Passes each request on to the device. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <tenon/allocator.h>

TENON_MANIFEST(
    "name = 'old-allocator'\n"
    "version = '0.1.0'\n"
    "help = 'Provides one allocator.'\n"
    "[allocator.old-allocator]\n"
    "help = 'Passes each request on to the device.'\n");

static const TenonHost* host;

/* The books are kept apart, since the host may not be able to touch the device's memory. */
typedef struct Block {
  struct Block* next;
  void* data;
  uint64_t bytes;
} Block;

typedef struct Counting {
  TenonMemory table;
  const TenonMemory* raw;
  pthread_mutex_t mutex;
  Block* live;
  uint64_t used;
} Counting;

static void* allocate(void* self, uint64_t bytes, uint64_t alignment) {
  Counting* counting = self;
  Block* block = malloc(sizeof(Block));
  void* data =
      block != NULL ? counting->raw->allocate(counting->raw->self, bytes, alignment) : NULL;
  if (data == NULL) {
    free(block);
    return NULL;
  }
  pthread_mutex_lock(&counting->mutex);
  *block = (Block){counting->live, data, bytes};
  counting->live = block;
  counting->used += bytes;
  pthread_mutex_unlock(&counting->mutex);
  return data;
}

static void release(void* self, void* data) {
  Counting* counting = self;
  pthread_mutex_lock(&counting->mutex);
  Block** link = &counting->live;
  while ((*link)->data != data) link = &(*link)->next;
  Block* block = *link;
  *link = block->next;
  counting->used -= block->bytes;
  pthread_mutex_unlock(&counting->mutex);
  counting->raw->release(counting->raw->self, data);
  free(block);
}

static uint64_t used_bytes(void* self) {
  Counting* counting = self;
  pthread_mutex_lock(&counting->mutex);
  const uint64_t used = counting->used;
  pthread_mutex_unlock(&counting->mutex);
  return used;
}

static TenonStatus out_of_memory(TenonCall* call) {
  host->diagnose(call, TENON_ERROR, (TenonLocation){0}, (TenonStr)TENON_STR("out of memory"));
  return TENON_BAD_INPUT;
}

static TenonStatus create(TenonCall* call, const TenonMemory* raw, const TenonMemory** memory) {
  Counting* counting = calloc(1, sizeof(Counting));
  if (counting == NULL) return out_of_memory(call);
  counting->table = (TenonMemory){.size = sizeof(TenonMemory),
                                  .self = counting,
                                  .allocate = allocate,
                                  .release = release,
                                  .used_bytes = used_bytes};
  counting->raw = raw;
  pthread_mutex_init(&counting->mutex, NULL);
  *memory = &counting->table;
  return TENON_OK;
}

static void destroy(const TenonMemory* memory) {
  Counting* counting = memory->self;
  while (counting->live != NULL) release(counting, counting->live->data);
  pthread_mutex_destroy(&counting->mutex);
  free(counting);
}

const void* tenon_plugin_query(const TenonHost* kernel, TenonStr interface, TenonStr name) {
  static const TenonAllocator table = {.size = sizeof(table), .create = create, .destroy = destroy};
  host = kernel;
  const int is_ours =
      strcmp(interface.data, TENON_ALLOCATOR) == 0 && strcmp(name.data, "old-allocator") == 0;
  return is_ours ? &table : NULL;
}
