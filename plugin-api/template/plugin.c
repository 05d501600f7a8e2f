/* A plugin with one op. To speed up a standard op instead, register only a kernel for it. */

#include <opdock/plugin.h>

static const od_host* host;

typedef struct {
  const float* x;
  float* y;
} cube_task;

static void cube_chunk(void* context, int64_t begin, int64_t end, int32_t worker) {
  const cube_task* task = context;
  (void)worker;
  for (int64_t i = begin; i < end; ++i) task->y[i] = task->x[i] * task->x[i] * task->x[i];
}

/* A kernel checks its inputs, asks the host for its outputs, and fills them. */
static od_status* cube_compute(void* instance, od_call* call) {
  const int64_t grain = 1 << 15; /* elements for one thread at a time */
  const uint64_t reusable = 1;   /* y may take the memory of input 0 */
  const od_tensor* x = call->inputs[0];
  od_tensor* y = NULL;
  od_status* status = host->allocate_output(call, 0, x->dims, x->rank, reusable, &y);
  (void)instance;
  if (status != NULL) return status;
  cube_task task = {x->data, y->data};
  host->parallel_for(call, x->count, grain, cube_chunk, &task);
  return NULL;
}

static od_status* cube_shape(void* data, const od_node* node, od_inference* inference) {
  (void)data;
  return host->set_output_info(inference, 0, node->inputs[0]);
}

static od_status* add_node(const od_gradient* task, const char* op, const od_edge* inputs,
                           int32_t count, od_edge* out_edge) {
  out_edge->index = 0;
  return host->add_node(task->builder, op, inputs, count, NULL, 0, &out_edge->node);
}

/* A gradient function adds nodes to the graph. Here, dx = 3 x^2 dy. */
static od_status* cube_gradient(void* data, const od_gradient* task) {
  od_edge factors[2] = {task->output_gradients[0]};
  od_edge third;
  od_status* status = add_node(task, "Square", task->inputs, 1, &factors[1]);
  (void)data;
  if (status == NULL) status = add_node(task, "Mul", factors, 2, &third);
  if (status != NULL) return status;
  const od_edge terms[3] = {third, third, third};
  return add_node(task, "AddN", terms, 3, &task->input_gradients[0]);
}

static od_status* init(const od_host* table, const od_load* load, void** out_instance) {
  const od_op op = {.struct_size = sizeof op,
                    .signature = "@OP@(x: T) -> (y: T) {T: type in [float]}",
                    .summary = "The cube of each element.",
                    .infer = cube_shape,
                    .gradient = cube_gradient};
  const od_constraint floats = {"T", OD_DTYPE_BIT(OD_FLOAT32)};
  const od_kernel kernel = {.struct_size = sizeof kernel,
                            .op = "@OP@",
                            .constraints = &floats,
                            .constraint_count = 1,
                            .compute = cube_compute};
  if (host == NULL) host = table; /* a later load must not race with running kernels */
  *out_instance = NULL;
  if (load->option_count > 0) return host->make_status(OD_INVALID_ARGUMENT, "it takes no options");
  od_status* status = host->register_op(load, &op);
  return status != NULL ? status : host->register_kernel(load, &kernel);
}

const od_plugin* od_plugin_query(void) {
  static const od_plugin plugin = {.struct_size = sizeof plugin,
                                   .abi_needed = OD_MAKE_ABI(1, 0),
                                   .abi_built = OD_ABI_VERSION,
                                   .name = "@NAME@",
                                   .version = "0.1",
                                   .init = init};
  return &plugin;
}
