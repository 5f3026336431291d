/* The IR as it crosses the ABI: handles, views of nodes, and descriptions of kinds.
 *
 * Nodes are immutable, and belong to the program that is being compiled or run. They live as long
 * as it does, and so does every pointer in here that the kernel hands out. They may be read from
 * any thread. A handle means nothing to another program, so keep none in a global. */
#ifndef TENON_IR_H
#define TENON_IR_H

#include <tenon/base.h>

/* A checked handle. 0 is the node of kind `none`. */
typedef uint32_t TenonNode;

/* Core kinds have these fixed numbers, such as TENON_KIND_For. A plugin's kinds are numbered per
 * program: look them up by name. Treat any number that you do not know as you would a plugin's. */
typedef uint32_t TenonKind;
enum {
#define TENON_KIND(View, name, category, rule, spellings, help, fields) TENON_KIND_##View,
#include <tenon/kinds.def>
#undef TENON_KIND
  TENON_CORE_KIND_COUNT
};

/* The codes in a dtype. They agree with DLPack's. `void` is a handle of 0 bits. */
enum {
  TENON_CODE_INT = 0,
  TENON_CODE_UINT = 1,
  TENON_CODE_FLOAT = 2,
  TENON_CODE_HANDLE = 3,
  TENON_CODE_BFLOAT = 4,
  TENON_CODE_BOOL = 6
};

/* `file` is a `str` node, or 0. Lines and columns count from 1; 0 is unknown. */
typedef struct TenonLocation {
  TenonNode file;
  uint32_t line;
  uint32_t column;
} TenonLocation;

typedef struct TenonAttr {
  TenonNode key; /* a `str` node */
  TenonNode value;
} TenonAttr;

/* Every node has this one shape. To edit a node, copy its view, change the copy and `make` it. */
typedef struct TenonView {
  TenonNode handle; /* ignored by `make` */
  TenonKind kind;
  TenonNode type;
  uint32_t operand_count;
  uint32_t attr_count;
  TenonLocation location;
  const TenonNode* operands;
  const TenonAttr* attrs; /* the kernel keeps them sorted by the key's text */
  int64_t integer;
  double real;
  TenonStr text;
} TenonView;

enum {
  TENON_FIELD_ATTR = 1 << 0,     /* an attribute; else the next operand */
  TENON_FIELD_LIST = 1 << 1,     /* [x]: a `list` node of such items */
  TENON_FIELD_OPTIONAL = 1 << 2, /* x?: may be none */
  TENON_FIELD_REST = 1 << 3,     /* x*: all the remaining operands */
  TENON_FIELD_DEF = 1 << 4,      /* !def: binds this variable or buffer */
  TENON_FIELD_MATCH = 1 << 5,    /* !match: binds it, and every unbound variable in it */
  TENON_FIELD_READ = 1 << 6,     /* !r: storage handed in here is read; with no mark, */
  TENON_FIELD_WRITE = 1 << 7     /* !w: written; it is both, and with !n neither */
};

typedef struct TenonField {
  TenonStr name;
  TenonStr accepts; /* a class such as "index", or the name of a category or kind */
  uint32_t flags;
  TenonNode fallback; /* an attribute's default, or 0 */
} TenonField;

typedef struct TenonKindInfo {
  uint64_t size;
  TenonStr name;
  TenonStr category;
  TenonStr type_rule;
  TenonStr spellings; /* separated by spaces; the first is printed */
  TenonStr help;
  const TenonField* fields; /* operands, then attributes */
  uint64_t field_count;
} TenonKindInfo;

#endif
