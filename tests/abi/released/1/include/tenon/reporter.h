/* Reports: any component contributes sections as data, and one service draws them all.
 *
 * A section is a `map` with a "title", a "type", an optional "note", and by type:
 *   "table"     "columns": [str]; "rows": [[str or number]]
 *   "bars"      "unit": str; "rows": [[label, number]]
 *   "timeline"  "unit": str; "rows": [[lane, label, start, stop]]
 *   "memory"    "names": [str]; "boxes": an int64 blob [n, 5] of (position in names, start, stop,
 *               offset, bytes); optionally "capacity"
 * A reporter skips types that it does not know. All text is plain text. */
#ifndef TENON_REPORTER_H
#define TENON_REPORTER_H

#include <tenon/plugin.h>

#define TENON_REPORTER "tenon.reporter/1"

typedef struct TenonReporter {
  uint64_t size;

  /* `report` is a `map` of a "title" and a list of "sections". `page` becomes a `str`. */
  TenonStatus (*draw)(TenonCall* call, TenonNode report, TenonNode* page);
} TenonReporter;

#endif
