/* Marks short loops for unrolling. */
#include <stdlib.h>
#include <string.h>
#include <tenon/pass.h>

TENON_MANIFEST(
    "name = 'old-pass'\n"
    "version = '0.1.0'\n"
    "help = 'Provides one pass.'\n"
    "[pass.old-pass]\n"
    "help = 'Marks short loops for unrolling.'\n"
    "options.longest = { type = 'int', default = 4, help = 'The most iterations.' }\n");

static const TenonHost* host;

/* Equal strings have equal handles. */
static TenonNode make_str(TenonCall* call, const char* text) {
  return host->make(call, &(TenonView){.kind = TENON_KIND_Str, .text = {text, strlen(text)}});
}

static TenonNode attr(TenonCall* call, const TenonView* view, const char* name) {
  const TenonNode key = make_str(call, name);
  for (uint32_t index = 0; index < view->attr_count; ++index) {
    if (view->attrs[index].key == key) return view->attrs[index].value;
  }
  return 0;
}

static int is_short_loop(TenonCall* call, const TenonView* view, int64_t longest) {
  if (view->kind != TENON_KIND_For || attr(call, view, "mode") != make_str(call, "serial"))
    return 0;
  const TenonView* start = host->view(call, view->operands[1]);
  const TenonView* stop = host->view(call, view->operands[2]);
  return start->kind == TENON_KIND_Int && stop->kind == TENON_KIND_Int &&
         (double)stop->integer - (double)start->integer <= (double)longest;
}

/* Gives the node itself if nothing in it changes. */
static TenonNode rewrite(TenonCall* call, TenonNode node, int64_t longest) {
  TenonView view = *host->view(call, node);
  if (view.operand_count == 0) return node;
  TenonNode* operands = malloc(view.operand_count * sizeof(TenonNode));
  TenonAttr* attrs = malloc((view.attr_count + 1) * sizeof(TenonAttr));
  if (operands != NULL && attrs != NULL) {
    int changed = is_short_loop(call, &view, longest);
    if (changed) {
      /* Of two attributes with one key, the later counts. */
      memcpy(attrs, view.attrs, view.attr_count * sizeof(TenonAttr));
      attrs[view.attr_count++] = (TenonAttr){make_str(call, "mode"), make_str(call, "unroll")};
      view.attrs = attrs;
    }
    for (uint32_t index = 0; index < view.operand_count; ++index) {
      operands[index] = rewrite(call, view.operands[index], longest);
      changed |= operands[index] != view.operands[index];
    }
    view.operands = operands;
    if (changed) node = host->make(call, &view);
  }
  free(operands);
  free(attrs);
  return node;
}

static TenonStatus run(TenonCall* call, TenonNode module, TenonNode* result) {
  const TenonNode longest = attr(call, host->view(call, host->options(call)), "longest");
  *result = rewrite(call, module, host->view(call, longest)->integer);
  return TENON_OK;
}

const void* tenon_plugin_query(const TenonHost* kernel, TenonStr interface, TenonStr name) {
  static const TenonPass table = {.size = sizeof(table), .run = run};
  host = kernel;
  const int is_ours = strcmp(interface.data, TENON_PASS) == 0 && strcmp(name.data, "old-pass") == 0;
  return is_ours ? &table : NULL;
}
