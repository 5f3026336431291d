/* Stands in for the accelerator's driver. A real one would start the hardware. */
#include <string.h>

#include "command.h"

void acme_convolve(const void* blob, const void* input, void* output, void* scratch);
void acme_swish(const void* blob, const void* input, void* output, void* scratch);

/* Copies one window into `patch`, with zeros where it hangs over the edge. */
static void gather(const AcmeConvolution* job, const float* image, int top, int left,
                   float* patch) {
  const int channels = job->input[3];
  for (int row = top; row < top + job->window[0]; ++row) {
    for (int column = left; column < left + job->window[1]; ++column) {
      const int inside = row >= 0 && row < job->input[1] && column >= 0 && column < job->input[2];
      for (int channel = 0; channel < channels; ++channel) {
        *patch++ = inside ? image[(row * job->input[2] + column) * channels + channel] : 0;
      }
    }
  }
}

void acme_convolve(const void* blob, const void* input, void* output, void* scratch) {
  const AcmeConvolution* job = blob;
  const int taps = job->window[0] * job->window[1] * job->input[3];
  const int pixels = job->output[1] * job->output[2];
  const float* filter = (const float*)(job + 1);
  const float* bias = filter + job->output[3] * taps;
  float* patch = scratch;
  float* result = output;
  for (int position = 0; position < job->output[0] * pixels; ++position) {
    const int image = position / pixels * job->input[1] * job->input[2] * job->input[3];
    gather(job, (const float*)input + image,
           position % pixels / job->output[2] * job->strides[0] - job->padding[0],
           position % job->output[2] * job->strides[1] - job->padding[1], patch);
    for (int channel = 0; channel < job->output[3]; ++channel) {
      float sum = bias[channel];
      for (int tap = 0; tap < taps; ++tap) sum += patch[tap] * filter[channel * taps + tap];
      *result++ = job->has_relu && sum < 0 ? 0 : sum;
    }
  }
}

/* x * clamp(x + 3, 0, 6) / 6. The blob is the number of elements. */
void acme_swish(const void* blob, const void* input, void* output, void* scratch) {
  int32_t count = 0;
  memcpy(&count, blob, sizeof(count));
  (void)scratch;
  for (int32_t index = 0; index < count; ++index) {
    const float x = ((const float*)input)[index];
    ((float*)output)[index] = x <= -3 ? 0 : x >= 3 ? x : x * (x + 3) / 6;
  }
}
