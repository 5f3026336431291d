/* A code generator turns a module into an artifact: files, and entries for its manifest.json. */
#ifndef TENON_CODEGEN_H
#define TENON_CODEGEN_H

#include <tenon/plugin.h>

#define TENON_CODEGEN "tenon.codegen/1"

typedef struct TenonCodegen {
  uint64_t size;

  /* The artifact is a `map`. Its "files" maps relative paths, no part of which starts with a dot,
   * to `str` contents. Its other entries hold literals, lists and maps, and go into manifest.json
   * as they are. The kernel adds "format", "entry", "params", "device", "allocator" and, if it is
   * missing, "pools". An artifact that holds the module itself names that file under "module".
   *
   * The pipeline's generator runs first, then each other one that a target names. Each emits the
   * functions of its own targets, and the kernel merges the results. If no target names the
   * pipeline's generator, it takes the place of the entry's generator in all targets. That is not
   * so if it `provides = ["supplement"]`, or was compiled for level 1: it then only adds files. */
  TenonStatus (*generate)(TenonCall* call, TenonNode module, TenonNode* artifact);
} TenonCodegen;

#endif
