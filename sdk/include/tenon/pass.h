/* A pass turns a module into a module. */
#ifndef TENON_PASS_H
#define TENON_PASS_H

#include <tenon/plugin.h>

#define TENON_PASS "tenon.pass/1"

typedef struct TenonPass {
  uint64_t size;

  /* The module is valid, and the result must be. Keep the entry's parameters and every kind that
   * you do not know, and assume that such a kind touches all that it is handed. Only a pass
   * whose manifest names a device under `checked_on` may give the entry other parameters.
   *
   * A pass that `provides = ["signature"]` may change them at will, and callers see the new ones.
   * If the host gave example inputs, its module has the attribute "example_inputs": a `list` with a
   * `map` for each, of "type" and, where they are known, "name" and "elements". */
  TenonStatus (*run)(TenonCall* call, TenonNode module, TenonNode* result);
} TenonPass;

#endif
