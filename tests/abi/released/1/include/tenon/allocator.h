/* An allocator serves requests at run time out of a device's raw memory. Hosts reach allocators
 * through tenon/heap.h. All functions here may be called from several threads at once. */
#ifndef TENON_ALLOCATOR_H
#define TENON_ALLOCATOR_H

#include <tenon/plugin.h>

#define TENON_ALLOCATOR "tenon.allocator/1"

/* A device's queue of work, such as a CUstream. Null means that no work is pending. */
typedef void* TenonStream;

typedef struct TenonUsage {
  uint64_t size;
  uint64_t requested_bytes; /* asked for, and not yet released */
  uint64_t live_bytes;      /* the same, as the allocator rounded them */
  uint64_t reserved_bytes;  /* taken from the device: live, cached or waiting for a stream */
  uint64_t peak_bytes;      /* the most that were ever live */
  uint64_t peak_reserved_bytes;
  uint64_t device_allocations; /* how often it has asked the device for memory */
} TenonUsage;

/* A device's virtual memory. Addresses and sizes are multiples of `page_bytes`, a power of two. */
typedef struct TenonPages {
  uint64_t size;
  uint64_t page_bytes;
  void* (*reserve)(void* self, uint64_t bytes);               /* addresses alone; null on failure */
  void (*unreserve)(void* self, void* start, uint64_t bytes); /* with nothing mapped */
  TenonStatus (*map)(void* self, void* start, uint64_t bytes);
  void (*unmap)(void* self, void* start, uint64_t bytes); /* any pages that are mapped */
} TenonPages;

/* How to tell when a stream's work is done. */
typedef struct TenonEvents {
  uint64_t size;
  void* (*record)(void* self, TenonStream stream); /* after its work so far; null if that is done */
  int32_t (*is_done)(void* self, void* event);
  void (*wait)(void* self, void* event); /* blocks until it is done */
  void (*destroy)(void* self, void* event);
} TenonEvents;

typedef struct TenonMemory TenonMemory;

/* What a device adds to its raw memory. Any member may be 0. Functions get that memory's `self`. */
typedef struct TenonMemoryTraits {
  uint64_t size;
  int64_t device_type;    /* a DLDeviceType; 0 is the CPU */
  uint64_t row_alignment; /* of the scope "global.pitched"; 0 is 64 */
  const TenonPages* pages;
  const TenonEvents* events;
  const TenonMemory* pinned; /* host memory that is never paged out: the scope "host.pinned" */
} TenonMemoryTraits;

/* A source of memory: a device's, which is raw, or an allocator's. */
struct TenonMemory {
  uint64_t size;
  void* self;

  /* `alignment` is a power of two. Null when memory has run out; never null for 0 bytes. */
  void* (*allocate)(void* self, uint64_t bytes, uint64_t alignment);
  void (*release)(void* self, void* data);

  /* Bytes handed out and not yet released. Raw memory may leave it null. */
  uint64_t (*used_bytes)(void* self);

  /* Only raw memory has these, and it may leave them null. */
  const TenonMemoryTraits* traits;

  /* An allocator may leave any of the rest null, and the kernel supplies a safe default. In the
   * memory that a device is handed, `streams` is never null. */
  const struct TenonStreamMemory* streams;
  void (*clear)(void* self);                           /* gives what is cached back to the device */
  int32_t (*allows_scope)(void* self, TenonStr scope); /* may refuse what the device offers */

  /* For views that are objects of their own, such as textures. The default is the data itself. */
  void* (*create_view)(void* self, void* data, const int64_t* shape, int32_t ndim, uint32_t dtype,
                       TenonStr scope);
  void (*free_view)(void* self, void* view);
};

/* For an allocator that keeps its own books: all of these, or none. A dtype is packed as in the IR.
 */
typedef struct TenonStreamMemory {
  uint64_t size;

  /* The result may be used on `stream` at once, and on others after they have waited for that one.
   */
  void* (*allocate)(void* self, uint64_t bytes, uint64_t alignment, uint32_t dtype_hint,
                    TenonStream stream);

  /* Work that is queued on `stream` may still use it. Fails, and changes nothing, unless it is
   * live. */
  TenonStatus (*release)(void* self, void* data, TenonStream stream);

  /* The bytes that a live block was asked for with, else -1. */
  int64_t (*size_of)(void* self, const void* data);
  void (*usage)(void* self, TenonUsage* usage);
} TenonStreamMemory;

typedef struct TenonAllocator {
  uint64_t size;

  /* `raw` outlives the result, which the plugin owns until `destroy`. That gives back to `raw` all
   * that was taken from it, live blocks included, and is never called at once with anything else.
   */
  TenonStatus (*create)(TenonCall* call, const TenonMemory* raw, const TenonMemory** memory);
  void (*destroy)(const TenonMemory* memory);
} TenonAllocator;

#endif
