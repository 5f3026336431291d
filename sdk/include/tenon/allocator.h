/* An allocator serves requests at run time out of a device's raw memory. */
#ifndef TENON_ALLOCATOR_H
#define TENON_ALLOCATOR_H

#include <tenon/plugin.h>

#define TENON_ALLOCATOR "tenon.allocator/1"

/* A source of memory, raw or managed. Its functions may be called from several threads at once. */
typedef struct TenonMemory {
  uint64_t size;
  void* self;

  /* `alignment` is a power of two. Null when memory has run out; never null for 0 bytes. */
  void* (*allocate)(void* self, uint64_t bytes, uint64_t alignment);
  void (*release)(void* self, void* data);

  /* Bytes handed out and not yet released. Raw memory may leave it null. */
  uint64_t (*used_bytes)(void* self);
} TenonMemory;

typedef struct TenonAllocator {
  uint64_t size;

  /* `raw` outlives the result, which stays valid until `destroy`. */
  TenonStatus (*create)(TenonCall* call, const TenonMemory* raw, const TenonMemory** memory);
  void (*destroy)(const TenonMemory* memory);
} TenonAllocator;

#endif
