/* A host application in C. It compiles the example model with a pass of its own, or loads its built
 * folder, and runs it on a picture in the host's own memory. Given buffers too, it starts a long
 * search for their offsets, and cancels it.
 *
 *   classify examples/model/model.tflite [buffers.csv] */
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <tenon/host.h>
#include <tenon/pass.h>

enum { kSide = 16, kClasses = 4 };

static const TenonHost* kernel;
static TenonContext* context;

static TenonStatus count_functions(TenonCall* call, TenonNode module, TenonNode* result) {
  kernel->metric(call, (TenonStr)TENON_STR("functions"), kernel->view(call, module)->operand_count);
  *result = module;
  return TENON_OK;
}

static const void* query(void* user, const TenonHost* host, TenonStr interface, TenonStr name) {
  static const TenonPass table = {sizeof(table), count_functions};
  (void)user, (void)interface, (void)name; /* the manifest declares only one component */
  kernel = host;
  return &table;
}

static void on_event(void* user, const TenonEvent* event) {
  if (event->type == TENON_EVENT_WARNING) fprintf(user, "%s\n", event->text);
  if (event->type == TENON_EVENT_PROGRESS && strcmp(event->name, "plan-pools") == 0 &&
      event->value > 0)
    tenon_context_cancel(context);
  if (event->type != TENON_EVENT_METRIC) return;
  if (strcmp(event->name, "functions") == 0 || strcmp(event->name, "pack.height") == 0)
    fprintf(user, "%s: %.0f\n", event->name, event->value);
}

static TenonArgument int8_tensor(void* data, int ndim, int64_t* shape) {
  return (TenonArgument){.tensor = {data, {kDLCPU, 0}, ndim, {kDLInt, 8, 1}, shape, NULL, 0}};
}

static TenonStatus classify(const char* model) {
  static const char* const kNames[kClasses] = {"horizontal", "vertical", "falling", "rising"};
  int8_t picture[kSide][kSide];
  int8_t scores[kClasses] = {0};
  for (int row = 0; row < kSide; ++row) {
    for (int column = 0; column < kSide; ++column) picture[row][column] = column % 6 < 3 ? 60 : -60;
  }
  const TenonArgument input = int8_tensor(picture, 4, (int64_t[]){1, kSide, kSide, 1});
  const TenonArgument output = int8_tensor(scores, 2, (int64_t[]){1, kClasses});

  struct stat file;
  const int is_built = stat(model, &file) == 0 && S_ISDIR(file.st_mode);
  const char* const passes[] = {"count-functions", NULL};
  const TenonCompileOptions options = {
      .size = sizeof(options), .input = model, .passes = is_built ? NULL : passes};
  TenonProgram* program = NULL;
  TenonInstance* instance = NULL;
  TenonStatus status = tenon_compile(context, &options, &program);
  if (status == TENON_OK) status = tenon_instance_create(program, &instance);
  if (status == TENON_OK) status = tenon_instance_bind(instance, &input, 1, &output, 1);
  if (status == TENON_OK) status = tenon_instance_run(instance);

  int best = 0;
  for (int each = 0; each < kClasses; ++each) best = scores[each] > scores[best] ? each : best;
  if (status == TENON_OK) printf("The stripes are %s.\n", kNames[best]);
  tenon_instance_destroy(instance);
  tenon_program_destroy(program);
  return status;
}

/* It would take hours. Once cancelled, it gives the best plan so far. */
static TenonStatus plan(const char* buffers) {
  const char* const settings[] = {"plan-pools.effort=10000", NULL};
  const TenonCompileOptions options = {
      .size = sizeof(options), .input = buffers, .settings = settings};
  TenonProgram* program = NULL;
  const TenonStatus status = tenon_compile(context, &options, &program);
  tenon_program_destroy(program);
  return status;
}

int main(int count, char** words) {
  const TenonContextOptions setup = {.size = sizeof(setup), .on_event = on_event, .user = stderr};
  const TenonHostedPlugin own = {
      .size = sizeof(own),
      .manifest = TENON_STAMPED("name = 'classify'\n[pass.count-functions]\n"),
      .query = query};
  TenonStatus status = tenon_context_create(&setup, &context);
  if (status == TENON_OK) status = tenon_context_add_plugin(context, &own);
  if (status == TENON_OK) status = classify(count > 1 ? words[1] : "");
  if (status == TENON_OK && count > 2) status = plan(words[2]);
  if (status != TENON_OK) fprintf(stderr, "%s\n", tenon_last_error());
  tenon_context_destroy(context);
  return status;
}
