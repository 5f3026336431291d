// The custom operator `ethos-u`, which Arm's compiler Vela leaves in a model.
#pragma once

#include "builtins.hpp"

namespace tflite {

// An `npu.ethos_u`. The NPU updates variable tensors where they lie, so they are results too.
Nodes translate_for_npu(Translator& it);

}  // namespace tflite
