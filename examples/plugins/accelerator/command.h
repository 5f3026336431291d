/* What the compiler's side hands to the made-up accelerator's driver. */
#ifndef ACME_COMMAND_H
#define ACME_COMMAND_H

#include <stdint.h>

/* A convolution's blob starts with this. The filter follows as [out, rows, columns, in], and then
 * one bias for each output channel. */
typedef struct AcmeConvolution {
  int32_t input[4]; /* batch, rows, columns, channels */
  int32_t output[4];
  int32_t window[2];
  int32_t strides[2];
  int32_t padding[2]; /* top, left */
  int32_t has_relu;
} AcmeConvolution;

#endif
