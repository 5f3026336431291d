/* An importer turns a file into a module. */
#ifndef TENON_IMPORTER_H
#define TENON_IMPORTER_H

#include <tenon/plugin.h>

#define TENON_IMPORTER "tenon.importer/1"

typedef struct TenonImporter {
  uint64_t size;

  /* `contents` is aligned to 16 bytes, and followed by a zero byte. The kernel verifies the module
   * and reports what is invalid as the input's error, at the node's location. */
  TenonStatus (*read)(TenonCall* call, TenonStr path, TenonStr contents, TenonNode* module);
} TenonImporter;

#endif
