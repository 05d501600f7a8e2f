/* A plugin with a kernel for Square. A test makes a new build of it by writing the name of a fault
 * over the text in `fault`. With USES_FACTOR it multiplies by what a library of its own says. */

#include <math.h>
#include <opdock/plugin.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef USES_FACTOR
float Factor(void);
#else
static float Factor(void) { return 1; }
#endif

static char fault[] = "the name of the fault goes here";
static const od_host* host;
static int calls;

static int Has(const char* name) {
  char* volatile patched = fault; /* or the compiler would know it */
  return strcmp(patched, name) == 0;
}

static void Stumble(const char* crash, const char* hang) {
  if (Has(crash)) abort();
  while (Has(hang)) pause();
}

__attribute__((constructor)) static void OnOpen(void) { Stumble("crash-on-open", "hang-on-open"); }

static od_status* Create(void* data, const od_node* node, void** out_instance) {
  (void)node;
  Stumble("crash-in-create", "hang-in-create");
  *out_instance = data;
  return NULL;
}

static od_status* Square(void* instance, od_call* call) {
  const od_tensor* input = call->inputs[0];
  od_tensor* output = NULL;
  (void)instance;
  Stumble("crash-in-kernel", "hang-in-kernel");
  if (Has("crash-when-warm") && ++calls > 1) abort();
  if (Has("exit-in-kernel")) exit(0);
  if (Has("failure")) return host->make_status(OD_INTERNAL, "not today");
  od_status* status = host->allocate_output(call, 0, input->dims, input->rank, 0, &output);
  if (status != NULL) return status;
  float* x = input->data;
  float* y = output->data;
  for (int64_t i = 0; i < input->count; ++i) y[i] = Factor() * x[i] * x[i];
  if (Has("wrong")) y[0] += 1;
  if (Has("slightly-wrong")) y[0] *= 1.01F;
  if (Has("nan")) y[0] = NAN;
  if (Has("writes-input")) x[0] = 0;
  return NULL;
}

static od_status* Init(const od_host* table, const od_load* load, void** out_instance) {
  const od_constraint floats = {"T", OD_DTYPE_BIT(OD_FLOAT32)};
  od_kernel kernel = {.struct_size = sizeof kernel,
                      .op = "Square",
                      .constraints = &floats,
                      .constraint_count = 1,
                      .create = Create,
                      .compute = Square};
  (void)out_instance;
  host = table;
  Stumble("crash-in-init", "hang-in-init");
  if (Has("exit-in-init")) exit(3);
  od_status* status = host->register_kernel(load, &kernel);
  if (status != NULL || !Has("takes-neg")) return status;
  kernel.op = "Neg";
  return host->register_kernel(load, &kernel);
}

static void Shutdown(void* instance) {
  (void)instance;
  Stumble("crash-in-shutdown", "hang-in-shutdown");
}

const od_plugin* od_plugin_query(void) {
  static const od_plugin kPlugin = {
      sizeof(od_plugin), OD_ABI_VERSION, OD_ABI_VERSION, "patched", "1", 0, Init, Shutdown};
  return &kPlugin;
}
