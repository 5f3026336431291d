/* Run-time memory for hosts. A heap is one allocator on one device. A context has one for each
 * device, allocator and set of options, and its programs' instances draw on the same ones.
 *
 * A heap, its storage and its tensors may be used from any thread, and keep alive what they need. A
 * call that fails changes nothing. Running out of memory is TENON_BAD_INPUT, and misuse is
 * TENON_BAD_USAGE.
 *
 * Scopes:
 *   "global", "" or null   flat memory
 *   "global.<pool>"        the same, from an allocator of its own with its own figures
 *   "global.pitched"       rows, which are the last axis, padded to the device's alignment
 *   "host.pinned"          host memory that is never paged out, if the device has it */
#ifndef TENON_HEAP_H
#define TENON_HEAP_H

#include <tenon/allocator.h>
#include <tenon/host.h>

typedef struct TenonHeap TenonHeap;
typedef struct TenonStorage TenonStorage;

typedef struct TenonLayout {
  const int64_t* shape;
  int32_t ndim;
  DLDataType dtype;
  const char* scope;
} TenonLayout;

typedef struct TenonBuffer {
  void* data;
  uint64_t bytes;
  const char* scope; /* lives as long as the heap */
} TenonBuffer;

/* `type` names an allocator, or is null for the default. Settings are "ALLOCATOR.OPTION=VALUE".
 * This counts as a use of the context. The caller owns the handle. */
TENON_EXPORT TenonStatus tenon_heap_get(TenonContext* context, const char* device, const char* type,
                                        const char* const* settings, TenonHeap** heap);

/* Gives null if the instance's device takes no memory from an allocator. */
TENON_EXPORT TenonStatus tenon_instance_heap(TenonInstance* instance, TenonHeap** heap);

/* Ends this handle. The heap, and any buffer that was not freed, ends with its last user. */
TENON_EXPORT void tenon_heap_release(TenonHeap* heap);

/* The allocator's name, which lives as long as the heap. Neither of these two fails. */
TENON_EXPORT const char* tenon_heap_type(const TenonHeap* heap);
TENON_EXPORT int32_t tenon_heap_allows_scope(const TenonHeap* heap, const char* scope);

/* In the scope "global". See TenonStreamMemory for what streams mean. */
TENON_EXPORT TenonStatus tenon_heap_allocate(TenonHeap* heap, uint64_t bytes, uint64_t alignment,
                                             DLDataType hint, TenonStream stream,
                                             TenonBuffer* buffer);
TENON_EXPORT TenonStatus tenon_heap_allocate_for(TenonHeap* heap, const TenonLayout* layout,
                                                 TenonStream stream, TenonBuffer* buffer);

/* Refuses a buffer that is not live, or that still has views. */
TENON_EXPORT TenonStatus tenon_heap_free(TenonHeap* heap, const TenonBuffer* buffer,
                                         TenonStream stream);

/* A view aliases the start of its buffer. A pitched one has strides. The heap owns it until it is
 * freed. */
TENON_EXPORT TenonStatus tenon_heap_create_view(TenonHeap* heap, const TenonBuffer* buffer,
                                                const TenonLayout* layout, const DLTensor** view);
TENON_EXPORT TenonStatus tenon_heap_free_view(TenonHeap* heap, const DLTensor* view);

/* Gives cached memory back to the device. Live blocks stay as they are. */
TENON_EXPORT void tenon_heap_clear(TenonHeap* heap);

/* Of one scope, or with null the sum over all. Set `usage->size` first. */
TENON_EXPORT TenonStatus tenon_heap_usage(TenonHeap* heap, const char* scope, TenonUsage* usage);

/* An uninitialised tensor. Its `deleter` frees it, and must wait until no stream uses it. */
TENON_EXPORT TenonStatus tenon_heap_empty(TenonHeap* heap, const TenonLayout* layout,
                                          DLManagedTensor** tensor);

/* A buffer that is freed when its handle and all tensors cut from it are gone. */
TENON_EXPORT TenonStatus tenon_storage_create(TenonHeap* heap, uint64_t bytes, uint64_t alignment,
                                              const char* scope, TenonStorage** storage);
TENON_EXPORT void tenon_storage_release(TenonStorage* storage);

/* The tensor must lie within the storage, row padding included, and be aligned for its element or,
 * if pitched, for its rows. Its `byte_offset` is `offset`. */
TENON_EXPORT TenonStatus tenon_storage_tensor(TenonStorage* storage, int64_t offset,
                                              const TenonLayout* layout, DLManagedTensor** tensor);

#endif
