/* A host application in C: compiles the example model, or loads its built folder, and runs it on a
 * picture in the host's own memory.
 *
 *   classify examples/model/model.tflite */
#include <stdio.h>
#include <tenon/host.h>

enum { kSide = 16, kClasses = 4 };

static void on_event(void* user, const TenonEvent* event) {
  if (event->type == TENON_EVENT_WARNING) fprintf(user, "%s\n", event->text);
}

static TenonArgument int8_tensor(void* data, int ndim, int64_t* shape) {
  return (TenonArgument){.tensor = {data, {kDLCPU, 0}, ndim, {kDLInt, 8, 1}, shape, NULL, 0}};
}

int main(int count, char** words) {
  static const char* const kNames[kClasses] = {"horizontal", "vertical", "falling", "rising"};
  int8_t picture[kSide][kSide];
  int8_t scores[kClasses] = {0};
  for (int row = 0; row < kSide; ++row) {
    for (int column = 0; column < kSide; ++column) picture[row][column] = column % 6 < 3 ? 60 : -60;
  }
  const TenonArgument input = int8_tensor(picture, 4, (int64_t[]){1, kSide, kSide, 1});
  const TenonArgument output = int8_tensor(scores, 2, (int64_t[]){1, kClasses});

  const TenonContextOptions setup = {.size = sizeof(setup), .on_event = on_event, .user = stderr};
  const TenonCompileOptions options = {.size = sizeof(options), .input = count > 1 ? words[1] : ""};
  TenonContext* context = NULL;
  TenonProgram* program = NULL;
  TenonInstance* instance = NULL;
  TenonStatus status = tenon_context_create(&setup, &context);
  if (status == TENON_OK) status = tenon_compile(context, &options, &program);
  if (status == TENON_OK) status = tenon_instance_create(program, &instance);
  if (status == TENON_OK) status = tenon_instance_bind(instance, &input, 1, &output, 1);
  if (status == TENON_OK) status = tenon_instance_run(instance);

  int best = 0;
  for (int each = 0; each < kClasses; ++each) best = scores[each] > scores[best] ? each : best;
  if (status == TENON_OK) printf("The stripes are %s.\n", kNames[best]);
  if (status != TENON_OK) fprintf(stderr, "%s\n", tenon_last_error());
  tenon_instance_destroy(instance);
  tenon_program_destroy(program);
  tenon_context_destroy(context);
  return status;
}
