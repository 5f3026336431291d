// The tensors that a host says it will run a program on, as data for the pass that settles its
// signature. tenon/pass.h has the form.
#pragma once

#include "driver/signature.hpp"

namespace tenon::kernel {

Node describe_examples(Arguments examples);

}  // namespace tenon::kernel
