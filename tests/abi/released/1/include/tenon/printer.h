/* The service that writes a module as text, for `tenon opt` and for dumps. */
#ifndef TENON_PRINTER_H
#define TENON_PRINTER_H

#include <tenon/plugin.h>

#define TENON_PRINTER "tenon.printer/1"

typedef struct TenonPrinter {
  uint64_t size;

  /* `text` becomes a `str` that the importer of the same name reads back as an equal module. */
  TenonStatus (*print)(TenonCall* call, TenonNode module, TenonNode* text);
} TenonPrinter;

#endif
