/* A plugin in C99, against the ABI header alone: op Cube, with its shape, kernel and gradient. */

#include <opdock/plugin.h>
#include <stdlib.h>

static const od_host* host;

static od_status* infer_cube(void* data, const od_node* node, od_inference* inference) {
  (void)data;
  return host->set_output_info(inference, 0, node->inputs[0]);
}

static od_status* add(od_builder* builder, const char* op, const od_edge* inputs, int32_t count,
                      od_edge* out_edge) {
  out_edge->index = 0;
  return host->add_node(builder, op, inputs, count, NULL, 0, &out_edge->node);
}

/* dx = 3 x^2 dy */
static od_status* differentiate_cube(void* data, const od_gradient* task) {
  od_edge factors[2];
  od_edge terms[3];
  od_status* status = add(task->builder, "Square", task->inputs, 1, &factors[0]);
  (void)data;
  if (status != NULL) return status;
  factors[1] = task->output_gradients[0];
  status = add(task->builder, "Mul", factors, 2, &terms[0]);
  if (status != NULL) return status;
  terms[1] = terms[2] = terms[0];
  return add(task->builder, "AddN", terms, 3, &task->input_gradients[0]);
}

static od_status* compute_cube(void* instance, od_call* call) {
  const od_tensor* x = call->inputs[0];
  od_tensor* y = NULL;
  od_status* status = host->allocate_output(call, 0, x->dims, x->rank, 1, &y);
  (void)instance;
  if (status != NULL) return status;
  for (int64_t i = 0; i < x->count; ++i) {
    const float value = ((const float*)x->data)[i];
    ((float*)y->data)[i] = value * value * value;
  }
  return NULL;
}

static od_status* create_cube(void* data, const od_node* node, void** out_instance) {
  (void)node;
  *out_instance = data;
  return NULL;
}

static void must_not_be_called(void* instance) {
  (void)instance;
  abort();
}

static od_status* init(const od_host* table, const od_load* load, void** out_instance) {
  const od_op op = {.struct_size = sizeof op,
                    .signature = "Cube(x: T) -> (y: T) {T: type in [floats]}",
                    .infer = infer_cube,
                    .gradient = differentiate_cube};
  const od_constraint float_only = {"T", OD_DTYPE_BIT(OD_FLOAT32)};
  /* A plugin built against an older header has shorter structs. This one stops after `compute`,
   * so the host must not see what follows. */
  const od_kernel kernel = {.struct_size = offsetof(od_kernel, destroy),
                            .op = "Cube",
                            .constraints = &float_only,
                            .constraint_count = 1,
                            .create = create_cube,
                            .compute = compute_cube,
                            .destroy = must_not_be_called};
  od_status* status = table->register_op(load, &op);
  host = table;
  *out_instance = NULL;
  return status != NULL ? status : host->register_kernel(load, &kernel);
}

const od_plugin* od_plugin_query(void) {
  static const od_plugin plugin = {.struct_size = sizeof plugin,
                                   .abi_needed = OD_MAKE_ABI(1, 0),
                                   .abi_built = OD_ABI_VERSION,
                                   .name = "plain-c",
                                   .version = "2.5",
                                   .init = init};
  return &plugin;
}
