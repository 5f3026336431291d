/* Two models in one workspace. `stripes` tells which way the stripes of a picture run, and
 * `smoother` averages its answers over time, in state of its own. */
#include <stdio.h>
#include <string.h>

#include "smoother.h"
#include "stripes.h"

static union {
  _Alignas(STRIPES_POOL_WORKSPACE_ALIGNMENT) char stripes[STRIPES_POOL_WORKSPACE_BYTES];
  _Alignas(SMOOTHER_POOL_WORKSPACE_ALIGNMENT) char smoother[SMOOTHER_POOL_WORKSPACE_BYTES];
} workspace;
static _Alignas(SMOOTHER_POOL_STATE_ALIGNMENT) char state[SMOOTHER_POOL_STATE_BYTES];

static const stripes_memory kStripes = {.workspace = &workspace};
static const smoother_memory kSmoother = {.workspace = &workspace, .state = state};

/* Stands in for a camera. */
static void take_picture(int8_t* pixels, int is_vertical) {
  static const int kShape[STRIPES_INPUT_0_RANK] = STRIPES_INPUT_0_SHAPE;
  for (int row = 0; row < kShape[1]; ++row) {
    for (int column = 0; column < kShape[2]; ++column) {
      const float light = (is_vertical ? column : row) % 6 < 3 ? 80.0F : -80.0F;
      *pixels++ = (int8_t)((int)(light / STRIPES_INPUT_0_SCALE) + STRIPES_INPUT_0_ZERO_POINT);
    }
  }
}

static int failed(const char* model, const char* message) {
  printf("%s: %s\n", model, message);
  return 1;
}

int main(void) {
  int code = stripes_self_test(&kStripes);
  if (code != 0) return failed("stripes", stripes_error_message(code));
  code = smoother_self_test(&kSmoother);
  if (code != 0) return failed("smoother", smoother_error_message(code));
  puts("self-tests passed");

  smoother_reset(&kSmoother);
  for (int frame = 0; frame < 6; ++frame) {
    take_picture(stripes_input_0(&kStripes), frame >= 3);
    code = stripes_run(&kStripes);
    if (code != 0) return failed("stripes", stripes_error_message(code));

    /* One model's input may lie over the other's output. */
    float latest[STRIPES_OUTPUT_0_COUNT];
    for (int index = 0; index < STRIPES_OUTPUT_0_COUNT; ++index) {
      const int steps = stripes_output_0(&kStripes)[index] - STRIPES_OUTPUT_0_ZERO_POINT;
      latest[index] = STRIPES_OUTPUT_0_SCALE * (float)steps;
    }
    _Static_assert(sizeof latest == SMOOTHER_INPUT_0_BYTES, "the models fit together");
    memcpy(smoother_input_0(&kSmoother), latest, sizeof latest);
    code = smoother_run(&kSmoother);
    if (code != 0) return failed("smoother", smoother_error_message(code));

    const float* const average = smoother_output_0(&kSmoother);
    printf("frame %d: horizontal %d%%, vertical %d%%\n", frame, (int)(100 * average[0]),
           (int)(100 * average[1]));
  }
  return 0;
}
