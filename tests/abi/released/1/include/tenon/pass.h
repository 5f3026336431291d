/* A pass turns a module into a module. */
#ifndef TENON_PASS_H
#define TENON_PASS_H

#include <tenon/plugin.h>

#define TENON_PASS "tenon.pass/1"

typedef struct TenonPass {
  uint64_t size;

  /* The module is valid, and the result must be. Keep the entry's parameters and every kind that
   * you do not know, and assume that such a kind touches all that it is handed. Only a pass
   * whose manifest names a device under `checked_on` may give the entry other parameters. */
  TenonStatus (*run)(TenonCall* call, TenonNode module, TenonNode* result);
} TenonPass;

#endif
