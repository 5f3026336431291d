/* What every tenon header shares: the ABI level, strings, statuses and severities.
 *
 * These rules hold for every function, unless its own comment says otherwise:
 * - Ownership. Arguments are borrowed for the call, and nothing is freed across the boundary.
 * - Failure. One that gives a TenonStatus leaves its results unset on failure. One that gives
 *   nothing cannot fail. No exception and no longjmp may cross the boundary.
 * - Threads. Each header says who may call at once.
 *
 * And these for every struct:
 * - One that starts with `size` only ever grows at its end. Its writer sets `size` to the sizeof
 *   that it was compiled with; a reader treats members past `size` as zero.
 * - Any other never changes. */
#ifndef TENON_BASE_H
#define TENON_BASE_H

#include <stddef.h>
#include <stdint.h>

/* The level that these headers describe. A kernel loads plugins of its own level or lower. All that
 * a later level adds is hidden below it, so define a lower one to serve older kernels too. */
#ifndef TENON_ABI_LEVEL
#define TENON_ABI_LEVEL 2
#endif

#ifdef __cplusplus
#define TENON_EXPORT extern "C" __attribute__((visibility("default")))
#else
#define TENON_EXPORT __attribute__((visibility("default")))
#endif

/* Bytes with a length. Those that the kernel hands out are also followed by a zero byte. */
typedef struct TenonStr {
  const char* data;
  uint64_t length;
} TenonStr;

/* Initialises a TenonStr from a string literal. */
#define TENON_STR(literal) {(literal), sizeof(literal) - 1}

/* The values are also the command line's exit codes. */
typedef int32_t TenonStatus;
enum {
  TENON_OK = 0,
  TENON_BAD_INPUT = 1, /* the user's input is wrong or does not fit, or a check failed */
  TENON_BAD_USAGE = 2, /* the host's call or command line is wrong */
  TENON_FAULT = 3      /* a bug in tenon or in a plugin */
};

typedef int32_t TenonSeverity;
enum { TENON_ERROR = 0, TENON_WARNING = 1, TENON_REMARK = 2 };

#endif
