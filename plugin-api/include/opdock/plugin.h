/* The opdock plugin ABI. This header is all that a plugin needs: it links nothing of the host.
 *
 * A plugin exports one function, od_plugin_query, which returns an od_plugin. The host checks the
 * ABI version there and calls `init`, which registers ops, kernels, claimers and devices through
 * the od_host table.
 *
 * Rules that hold unless an entry says otherwise:
 *
 *   Growth     A struct that starts with `struct_size` grows only at its end. Whoever fills it sets
 *              that field to the size it was compiled with, and a missing tail reads as zeros.
 *              Such structs are never stored in arrays. All other structs are frozen.
 *   Ownership  Pointer arguments are borrowed for the call. The host copies what it keeps.
 *   Errors     A function that can fail returns od_status*, NULL for success. No exception and no
 *              longjmp may cross the ABI in either direction.
 *   Threads    The host may call into a plugin from any thread, and from several at once. It never
 *              overlaps two calls on one kernel instance, nor `init` or `shutdown` with any other
 *              call for that instance. Host functions that take an od_load, od_call, od_inference,
 *              od_builder or od_subgraph belong to the thread that was handed it, until the
 *              callback returns.
 *   Swaps      A plugin may be replaced between two runs. What must outlive that goes into a
 *              record; instances and kernels hold only caches.
 */
#ifndef OPDOCK_PLUGIN_H
#define OPDOCK_PLUGIN_H

/* NOLINTBEGIN(modernize-*, performance-enum-size, readability-identifier-naming): this is C. */

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Versions -------------------------------------------------------------------------------- */

#define OD_MAKE_ABI(major, minor) ((uint32_t)(major) << 16U | (uint32_t)(minor))

/* The ABI that this header describes. */
#define OD_ABI_VERSION OD_MAKE_ABI(1, 1)

/* Whether `*pointer`, a `type` that the other side filled, is recent enough to have `field`. */
#define OD_HAS(pointer, type, field) ((pointer)->struct_size > offsetof(type, field))

/* ---- Status ---------------------------------------------------------------------------------- */

/* The numbers are TensorFlow's. */
typedef int32_t od_code;
enum {
  OD_OK = 0,
  OD_CANCELLED = 1,
  OD_UNKNOWN = 2,
  OD_INVALID_ARGUMENT = 3, /* wrong whatever the state of the session */
  OD_DEADLINE_EXCEEDED = 4,
  OD_NOT_FOUND = 5,
  OD_ALREADY_EXISTS = 6,
  OD_PERMISSION_DENIED = 7,
  OD_RESOURCE_EXHAUSTED = 8,
  OD_FAILED_PRECONDITION = 9, /* right once the caller has changed some state */
  OD_ABORTED = 10,
  OD_OUT_OF_RANGE = 11,
  OD_UNIMPLEMENTED = 12, /* from a kernel's `create`: it declines the node */
  OD_INTERNAL = 13,
  OD_UNAVAILABLE = 14, /* from a plugin's `init`: it declines the machine */
  OD_DATA_LOSS = 15,
  OD_UNAUTHENTICATED = 16
};

/* A failure, allocated by the host. Its receiver returns it onward or frees it, exactly once. */
typedef struct od_status od_status;

/* ---- Tensors --------------------------------------------------------------------------------- */

/* The numbers are TensorFlow's, and all are below 64. */
typedef int32_t od_dtype;
enum {
  OD_NO_DTYPE = 0,
  OD_FLOAT32 = 1,
  OD_FLOAT64 = 2,
  OD_INT32 = 3,
  OD_UINT8 = 4,
  OD_INT16 = 5,
  OD_INT8 = 6,
  OD_STRING = 7, /* elements are od_string */
  OD_COMPLEX64 = 8,
  OD_INT64 = 9,
  OD_BOOL = 10, /* one byte, 0 or 1 */
  OD_QINT8 = 11,
  OD_QUINT8 = 12,
  OD_QINT32 = 13,
  OD_BFLOAT16 = 14,
  OD_QINT16 = 15,
  OD_QUINT16 = 16,
  OD_UINT16 = 17,
  OD_COMPLEX128 = 18,
  OD_FLOAT16 = 19,
  OD_RESOURCE = 20, /* elements are od_record*, shared and mutable */
  OD_VARIANT = 21,  /* elements are od_record*, with value semantics; NULL is empty */
  OD_UINT32 = 22,
  OD_UINT64 = 23,
  /* Since 1.1. Each element takes one byte; a 4-bit integer has the low half of it. */
  OD_FLOAT8_E5M2 = 24,
  OD_FLOAT8_E4M3FN = 25,
  OD_FLOAT8_E4M3FNUZ = 26,
  OD_FLOAT8_E4M3B11FNUZ = 27,
  OD_FLOAT8_E5M2FNUZ = 28,
  OD_INT4 = 29,
  OD_UINT4 = 30
};

/* A set of dtypes is the union of these bits. */
#define OD_DTYPE_BIT(dtype) ((uint64_t)1 << (uint32_t)(dtype))

/* Bytes, not terminated. `data` may be NULL when `size` is 0. */
typedef struct od_string {
  const char* data;
  size_t size;
} od_string;

/* The host's one kind of state: a named, typed, lockable list of tensors, with some plain bytes.
 * Variables, accumulators, random counters and tables are records, and so is a variant. A record
 * must not hold a pointer into a plugin. The types "list" and "optional" are those of TensorFlow's
 * variants, whose tensors a kernel of a device may find in that device's memory. */
typedef struct od_record od_record;

/* A variable is a record of this type whose tensor 0 is its value, absent until it is assigned. */
#define OD_VARIABLE_TYPE "variable"

/* A dense, row-major tensor. `data`, `offset`, `rank` and `dims` mean what they do in DLPack.
 *
 * Elements of every dtype are plain data, which a kernel may move with memcpy. The strings and
 * records in a tensor that it wrote need only stay valid until `compute` has returned: they may
 * point into inputs, scratch memory or the kernel instance. The host then takes its own copy of
 * the strings, and its own reference to the records.
 *
 * An argument that the signature marks `ref` arrives, and is returned, as a scalar of OD_RESOURCE.
 * Where a ref feeds a plain argument, the host reads the record's tensor 0. */
typedef struct od_tensor {
  size_t struct_size;
  /* On the host, the first element, aligned for its dtype. On a device, the handle that the
   * device's `allocate` gave. */
  void* data;
  uint64_t offset; /* bytes from the handle to the first element; 0 on the host */
  const int64_t* dims;
  int64_t count; /* the product of dims */
  int32_t rank;
  od_dtype dtype;
  int32_t device; /* 0 for host memory; else 1 + the ordinal of the kernel's device */
} od_tensor;

/* ---- Nodes ----------------------------------------------------------------------------------- */

#define OD_UNKNOWN_SIZE (-1)
#define OD_UNKNOWN_VALUE INT64_MIN

/* A static shape. The rank, or any size, may be OD_UNKNOWN_SIZE. */
typedef struct od_shape {
  const int64_t* dims;
  int32_t rank;
} od_shape;

/* What is known of a tensor before a run. Feeds are not checked against it, so a kernel trusts
 * `dtype` alone. */
typedef struct od_info {
  size_t struct_size;
  od_dtype dtype;
  int32_t is_ref;
  od_shape shape;
  const od_tensor* constant; /* the value of a Const, else NULL */
  /* For a small int32 or int64 tensor of known shape: its elements, of which any may be
   * OD_UNKNOWN_VALUE. `value_count` is OD_UNKNOWN_SIZE when nothing is known. */
  const int64_t* values;
  int32_t value_count;
  /* For a resource or a variant: what it holds, or OD_NO_DTYPE if that is not known. */
  od_dtype held_dtype;
  od_shape held_shape;
} od_info;

typedef int32_t od_attr_kind;
enum {
  OD_ATTR_INT = 1,    /* values are int64_t */
  OD_ATTR_FLOAT = 2,  /* float */
  OD_ATTR_BOOL = 3,   /* uint8_t */
  OD_ATTR_STRING = 4, /* od_string */
  OD_ATTR_TYPE = 5,   /* od_dtype */
  OD_ATTR_SHAPE = 6,  /* od_shape */
  OD_ATTR_TENSOR = 7, /* const od_tensor* */
  OD_ATTR_FUNC = 8    /* od_string, the function's name */
};

/* An attribute. One that is not a list has a `count` of 1. */
typedef struct od_attr {
  const char* name;
  od_attr_kind kind;
  int32_t is_list;
  size_t count;
  const void* values;
} od_attr;

/* A node that the host has checked against its op's signature, with defaults filled in. Inputs and
 * outputs are flat: a list argument takes one place for each of its tensors. */
typedef struct od_node {
  size_t struct_size;
  const char* name;
  const char* op;
  const od_info* const* inputs;
  const od_info* const* outputs;
  const od_attr* attrs;
  int32_t input_count;
  int32_t output_count;
  int32_t attr_count;
  int32_t producer; /* the GraphDef version that the node was written for */
} od_node;

/* An output of a node, within one od_builder or od_subgraph. A negative `node` means none. */
typedef struct od_edge {
  int32_t node;
  int32_t index;
} od_edge;

/* ---- Ops ------------------------------------------------------------------------------------- */

typedef struct od_inference od_inference; /* collects a shape function's results */
typedef struct od_builder od_builder;     /* the graph that a gradient function adds to */

/* The task of a gradient function. The arrays follow the node's flat inputs and outputs. */
typedef struct od_gradient {
  size_t struct_size;
  od_builder* builder;
  const od_node* node;
  const od_edge* inputs;
  const od_edge* outputs;
  const od_edge* output_gradients; /* none where no gradient arrives; at least one does */
  const uint8_t* wanted;           /* for each input, whether anyone will use its gradient */
  od_edge* input_gradients;        /* to fill in; all start as none, which means zero */
} od_gradient;

enum {
  /* The outputs depend on more than inputs and attributes, or the op has an effect. It is never
   * folded or merged. */
  OD_OP_STATEFUL = 1U << 0U,
  /* It changes the records behind its ref and resource inputs. The planner runs their readers
   * first, where the graph allows it. */
  OD_OP_WRITES = 1U << 1U,
  /* Its kernels may call `wait`. */
  OD_OP_WAITS = 1U << 2U,
  /* Output i is input i. The host does that itself, and asks for no kernel. */
  OD_OP_FORWARDS = 1U << 3U,
  /* It has no inputs, and gives the same handles throughout a session. The host may keep them. */
  OD_OP_HANDLE = 1U << 4U,
  /* It talks to other processes, so a run that has it is never replayed for a comparison. */
  OD_OP_EXTERNAL = 1U << 5U,
  /* Since 1.1. It writes a checkpoint. No other op of a loaded model may write a file. */
  OD_OP_SAVES = 1U << 6U,
  /* Since 1.1. It reads a checkpoint. A run that has it and changes state runs alone in its
   * session, so that other runs see all of the old values or all of the new. */
  OD_OP_RESTORES = 1U << 7U
};

/* What an op is. The signature has this form:
 *
 *   Name(x: T, xs: N*T, v: ref T, i: int32) -> (y: T, rest: Ts)
 *     {T: type in [float,double] = float; N: int >= 1; Ts: list(type);
 *      mode: string in ['A','B'] = 'A'; steps: list(int) >= 2 = [1,1]; shape: shape = ?}
 *
 * An argument's type is a dtype, or an attribute of kind `type` or `list(type)`. The kinds are int,
 * float, bool, string, type, shape, tensor and func, and list(kind). `>=` bounds an int, or the
 * length of a list. Dtypes have TensorFlow's names (float, double, half, int32, ...). In a set,
 * `floats`, `signed`, `unsigned`, `complex` and `quantized` stand for their members, `real` for the
 * first three of those, and `numeric` for all five. */
typedef struct od_op {
  size_t struct_size;
  const char* signature;
  const char* summary; /* one sentence for the op reference; optional */
  uint32_t flags;      /* OD_OP_* */
  void* data;          /* handed to the two functions */
  /* Describes outputs with `set_output_info`, or refuses the node. Optional: shapes are unknown. */
  od_status* (*infer)(void* data, const od_node* node, od_inference* inference);
  /* Adds the nodes that compute the inputs' gradients. Optional: without it, differentiating
   * through the op is an error. */
  od_status* (*gradient)(void* data, const od_gradient* task);
} od_op;

/* ---- Kernels --------------------------------------------------------------------------------- */

/* One execution of a kernel. Inputs are read-only, unless `allocate_output` reuses one. */
typedef struct od_call {
  size_t struct_size;
  const od_tensor* const* inputs;
  int32_t input_count;
  int32_t output_count;
  int32_t threads; /* `parallel_for` numbers its workers below this */
  void* stream;    /* the device's stream to queue work on; NULL on the host */
  void* compiled;  /* since 1.1: what a claim's `compile` made for these inputs, else NULL */
} od_call;

/* The `type` attribute named `attr` must be in `dtypes`, a union of OD_DTYPE_BIT. */
typedef struct od_constraint {
  const char* attr;
  uint64_t dtypes;
} od_constraint;

/* How to run an op. For each node the host asks plugins in order of preference, and a plugin's
 * kernels in order of registration; the first that fits and does not decline runs the node. */
typedef struct od_kernel {
  size_t struct_size;
  const char* op;     /* may be defined by any plugin, or by none */
  const char* device; /* an od_device's name; NULL for the host's CPU */
  const od_constraint* constraints;
  size_t constraint_count;
  /* For a device kernel, bit i keeps the signature's i-th argument in host memory, where strings,
   * resources and variants always are. The host copies all other inputs to the device first. */
  uint64_t host_inputs;
  uint64_t host_outputs;
  /* Bit i promises that the kernel never touches the elements of the i-th argument, nor of the
   * record behind it: it only reads their shape, shares them or stores them. They then stay in
   * whatever memory they are, so one Reshape or ReadVariableOp kernel serves every device. */
  uint64_t carried_inputs;
  void* data; /* handed to `create` */
  /* Makes an instance for a node. There may be several for one node, one for each concurrent run.
   * OD_UNIMPLEMENTED declines the node, with the message as the reason; any other status fails the
   * run. Optional: the instance is `data`. */
  od_status* (*create)(void* data, const od_node* node, void** out_instance);
  /* Sets every output, or fails. A kernel checks all it can before it changes any state. */
  od_status* (*compute)(void* instance, od_call* call);
  void (*destroy)(void* instance); /* optional */
} od_kernel;

/* A chunk of `parallel_for`. No two chunks run at once under one `worker`. */
typedef void (*od_chunk_fn)(void* context, int64_t begin, int64_t end, int32_t worker);

typedef int32_t od_lifetime;
enum {
  OD_LIFETIME_SESSION = 0, /* found again by name, until the session ends */
  OD_LIFETIME_HANDLES = 1, /* always new; freed with the last tensor that holds it */
  OD_LIFETIME_RUN = 2      /* since 1.1; found again by name until the run ends; needs no lock */
};

/* ---- Subgraphs ------------------------------------------------------------------------------- */

/* A node of a pruned, inlined graph. Its sources are numbered like od_subgraph's nodes. */
typedef struct od_subgraph_node {
  size_t struct_size;
  const od_node* node;
  /* A tensor from outside, such as a feed, has a negative `node`. Equal edges are one tensor. */
  const od_edge* inputs;
  const int32_t* use_counts; /* for each output, how many inputs and fetches read it */
  /* Whether this claimer may take the node: no other has, no rule or preferred plugin holds it,
   * and it is neither a constant nor part of control flow. */
  int32_t claimable;

  /* Since 1.1. For each input, whether it is *frozen*: it derives from constants, and from
   * variables that this run only reads. Another run may still change such a variable. */
  const uint8_t* frozen_inputs;
  /* The nodes that run before this one although it reads nothing of them. Also here, a number is
   * negative for what is no node of the subgraph. */
  const int32_t* controls;
  int32_t control_count;
  /* It rises along each path that leaves the subgraph and comes back, as through a loop. Among the
   * nodes of one phase, the inputs and controls therefore show every path. */
  int32_t phase;
} od_subgraph_node;

/* The nodes that a run needs, producers first. */
typedef struct od_subgraph {
  size_t struct_size;
  const od_subgraph_node* const* nodes;
  int32_t node_count;
} od_subgraph;

/* Since 1.1. What a claim is compiled for: the shapes of one call, and its frozen values. */
typedef struct od_compilation {
  size_t struct_size;
  /* The claimed nodes alone. Unlike static shapes, theirs can be trusted, and are unknown only
   * where they depend on data. An edge from outside has `node` -1, and as its `index` the kernel's
   * input, or -1 for a constant that the kernel does not take. Each frozen input is a `constant` in
   * host memory, which stays valid until `release_compiled`. */
  const od_subgraph* graph;
  const od_info* const* inputs; /* the kernel's */
  const od_edge* outputs;       /* the kernel's */
  int32_t input_count;
  int32_t output_count;
} od_compilation;

enum {
  /* Since 1.1. The claim only saves time, so when it fails, `fallback` in the config has no say. */
  OD_CLAIM_QUIET = 1U << 0U
};

/* Some nodes to run as one kernel.
 *
 * Since 1.1 a claim may fail for the inputs at hand: `compile` returns any status, or `compute`
 * returns OD_UNIMPLEMENTED before it has set an output or changed a record. The host then runs the
 * nodes one by one. For that, `inputs` must name every tensor that enters them but the constants.
 */
typedef struct od_claim {
  size_t struct_size;
  const int32_t* nodes;
  int32_t node_count;
  /* The kernel's inputs, each named by a claimed node and the index of one of its inputs. */
  const od_edge* inputs;
  int32_t input_count;
  /* The kernel's outputs. They include every output of a claimed node that is read outside. */
  const od_edge* outputs;
  int32_t output_count;
  /* Its `op` is a label for reports, and its bits of arguments number the arrays above. `create`
   * gets the last of `nodes`, and may not decline. */
  const od_kernel* kernel;
  /* Frees `kernel->data` after the last instance, or at once if the claim fails. Optional. */
  void (*release)(void* data);

  /* Since 1.1, and all optional. */
  uint32_t flags; /* OD_CLAIM_* */
  /* For a device kernel with any number of inputs: whether each stays in host memory. */
  const uint8_t* host_inputs;
  /* Called before the first call with new shapes or new frozen values, once for all concurrent
   * runs. Their calls then share the result, as `compiled`. The host keeps a few results. */
  od_status* (*compile)(void* data, const od_compilation* task, void** out_compiled);
  void (*release_compiled)(void* data, void* compiled);
} od_claim;

/* A graph compiler or a fusion pass. It is shown each plan once, before kernels are chosen. */
typedef struct od_claimer {
  size_t struct_size;
  void* data;
  od_status* (*inspect)(void* data, od_subgraph* graph);
} od_claimer;

/* ---- Devices --------------------------------------------------------------------------------- */

/* Memory and queues of an accelerator. A device stays with the build that first registered it, so
 * that variables survive a swap; later builds meet its streams and handles in od_call and
 * od_tensor. Work on one stream runs in order. Every function is required, and must accept
 * concurrent calls on different streams. The host never overlaps two calls on one stream, kernels
 * included, and never asks for zero bytes: an empty tensor has a NULL handle. */
typedef struct od_device {
  size_t struct_size;
  const char* name;        /* the kind, such as "GPU" */
  const char* description; /* the model, for reports */
  int32_t ordinal;         /* among the devices of this name, from 0 */
  void* data;              /* handed to every function */

  /* Memory is usable by work queued on `stream` after the call, and is reusable once the work
   * queued before `release` is done. */
  od_status* (*allocate)(void* data, void* stream, uint64_t bytes, void** out_handle);
  void (*release)(void* data, void* stream, void* handle);

  /* Copies are queued. `upload` is done with `source` when it returns. The host reads the target
   * of a `download` only after it has awaited a later event. */
  od_status* (*upload)(void* data, void* stream, void* handle, uint64_t offset, const void* source,
                       uint64_t bytes);
  od_status* (*download)(void* data, void* stream, void* target, void* handle, uint64_t offset,
                         uint64_t bytes);
  od_status* (*copy)(void* data, void* stream, void* target, uint64_t target_offset, void* source,
                     uint64_t source_offset, uint64_t bytes);

  od_status* (*create_stream)(void* data, void** out_stream);
  void (*destroy_stream)(void* data, void* stream);

  /* An event marks the work queued so far. `await_event` holds `stream` back until then, or the
   * calling thread if `stream` is NULL. */
  od_status* (*record_event)(void* data, void* stream, void** out_event);
  od_status* (*await_event)(void* data, void* stream, void* event);
  void (*destroy_event)(void* data, void* event);

  /* These bracket a run's work on a stream, also when the run fails. `end_run` reports faults that
   * showed late, and so fails the run; the host does not wait for the stream otherwise. Runs of one
   * plan have one `plan_id`, and queue the same work unless shapes or branches differ. */
  od_status* (*begin_run)(void* data, void* stream, uint64_t plan_id);
  od_status* (*end_run)(void* data, void* stream);
} od_device;

/* ---- Loading --------------------------------------------------------------------------------- */

/* One load of a plugin into one runtime. It stays valid until `shutdown` has returned. */
typedef struct od_load {
  size_t struct_size;
  const char* name;   /* as the config calls the plugin */
  const char* folder; /* of the file that the config names, even when a copy was loaded */
  /* The config's `options`: ints, floats, bools, strings and lists of them. A plugin refuses
   * options that it does not know. */
  const od_attr* options;
  int32_t option_count;
  int32_t threads; /* the size of the runtime's pool */
  /* Since 1.1. A folder of this plugin's own, for what is slow to make, such as compiled code. It
   * may not exist yet, and other processes may share it. NULL if there is to be no cache. */
  const char* cache_folder;
} od_load;

typedef int32_t od_log_level;
enum { OD_LOG_INFO = 0, OD_LOG_WARNING = 1, OD_LOG_ERROR = 2 };

/* What the host offers. The table is constant, and outlives every plugin. */
typedef struct od_host {
  size_t struct_size;
  uint32_t abi_version;

  /* -- Anywhere, on any thread -- */

  /* Never returns NULL. The host adds the node or plugin at fault to the message. */
  od_status* (*make_status)(od_code code, const char* message);
  od_code (*status_code)(const od_status* status);
  const char* (*status_message)(const od_status* status); /* valid until the status is freed */
  void (*free_status)(od_status* status);

  void (*log)(const od_load* load, od_log_level level, const char* message);

  /* Memory for caches such as packed weights, aligned to 64 bytes and counted by the host. */
  od_status* (*allocate_cache)(const od_load* load, size_t bytes, void** out_memory);
  void (*release_cache)(const od_load* load, void* memory, size_t bytes);

  /* -- During `init`. Nothing takes effect unless `init` succeeds -- */

  od_status* (*register_op)(const od_load* load, const od_op* op);
  od_status* (*register_kernel)(const od_load* load, const od_kernel* kernel);
  od_status* (*register_claimer)(const od_load* load, const od_claimer* claimer);
  od_status* (*register_device)(const od_load* load, const od_device* device);

  /* -- In a shape function -- */

  /* Takes the shape, the values and what is held from `info`. The signature gives the dtype. */
  od_status* (*set_output_info)(od_inference* inference, int32_t index, const od_info* info);

  /* -- In a gradient function -- */

  /* Adds a node and gives its number for od_edge. Inputs are flat. Types, and the length of a sole
   * list, are inferred from them; other attributes may be left to their defaults. */
  od_status* (*add_node)(od_builder* builder, const char* op, const od_edge* inputs,
                         int32_t input_count, const od_attr* attrs, int32_t attr_count,
                         int32_t* out_node);
  /* Valid until the gradient function returns. NULL if the builder has no such node. */
  const od_node* (*describe_node)(od_builder* builder, int32_t node);

  /* -- In a claimer -- */

  /* OD_FAILED_PRECONDITION means that these nodes cannot run as one, as when a path leaves them
   * and comes back, or they are on different branches. The claimer may free it and go on. */
  od_status* (*claim)(od_subgraph* graph, const od_claim* claim);

  /* -- In `compute`. Results stay valid until it returns -- */

  /* Makes output `index`, of the node's dtype. Numbers are uninitialized; strings and records are
   * empty. Bit i of `reusable` offers input i's memory, which is taken only if it has the right
   * size and nothing else will read it. New memory is aligned to 64 bytes. */
  od_status* (*allocate_output)(od_call* call, int32_t index, const int64_t* dims, int32_t rank,
                                uint64_t reusable, od_tensor** out_tensor);
  /* Makes output `index` share the elements of `source`, a tensor that the host gave this call,
   * under a shape of the same count. */
  od_status* (*share_output)(od_call* call, int32_t index, const od_tensor* source,
                             const int64_t* dims, int32_t rank);
  /* Whether anything reads output `index`. A kernel may leave an unread output unset. */
  int32_t (*output_is_read)(od_call* call, int32_t index);
  /* Uninitialized host memory, aligned to 64 bytes. */
  od_status* (*allocate_scratch)(od_call* call, size_t bytes, void** out_memory);
  /* An uninitialized tensor in the kernel's own memory. On a device it lasts for the work that this
   * call queues. */
  od_status* (*allocate_temporary)(od_call* call, od_dtype dtype, const int64_t* dims, int32_t rank,
                                   od_tensor** out_tensor);

  /* A number, never 0, that an input or a record's tensor keeps until its memory is next written
   * or reused, and that no other memory ever has: the key for packed weights. */
  uint64_t (*tensor_stamp)(const od_tensor* tensor);

  /* OD_PERMISSION_DENIED if the node may not read, or write, this path. A link may change after the
   * answer, so a kernel that goes on to open the file does better with `open_file`. */
  od_status* (*check_file_access)(od_call* call, const char* path, int32_t writes);

  /* Calls `chunk` on [0, grain), [grain, 2 grain), ... up to `count`, and returns when all are
   * done. The caller takes part, as worker 0. The chunks do not depend on the number of threads,
   * so results that are combined in chunk order repeat bit for bit. A chunk may use no host
   * function that takes the call. */
  void (*parallel_for)(od_call* call, int64_t count, int64_t grain, od_chunk_fn chunk,
                       void* context);

  /* The status to return if the run was cancelled or is past its deadline. For long kernels. */
  od_status* (*check_cancelled)(od_call* call);

  /* Spans nest within the node's own span in a trace, and cost little when none is taken. */
  void (*begin_span)(od_call* call, const char* name);
  void (*end_span)(od_call* call);

  /* -- Records, in `compute` -- */

  /* Finds the record of this type, container and name, or makes an empty one. */
  od_status* (*open_record)(od_call* call, const char* type, const char* container,
                            const char* name, od_lifetime lifetime, od_record** out_record);
  /* For the scalar variant in input `index`: a record with its contents, which the kernel may
   * change and output. It is the input's own if nothing else can see that, else a copy. */
  od_status* (*edit_variant)(od_call* call, int32_t index, od_record** out_record);
  const char* (*record_type)(const od_record* record);
  const char* (*record_name)(const od_record* record);

  /* Locks records until `compute` returns, in an order that cannot deadlock. A record may be
   * listed twice. A call locks at most once. The entries below need the lock, and those that change
   * a record need it exclusive. Variants need none. Locking moves a variable's value to the
   * kernel's own memory, where it stays, unless the kernel only carries it. */
  od_status* (*lock_records)(od_call* call, od_record* const* records, int32_t count,
                             int32_t exclusive);

  /* Rises with every change, so that a kernel can tell when what it derived is stale. */
  uint64_t (*record_version)(const od_record* record);
  int64_t (*record_size)(const od_record* record); /* its number of places for tensors */
  /* NULL if the place is empty or past the end. Valid until the record is next changed. */
  const od_tensor* (*read_tensor)(const od_record* record, int64_t index);
  /* The plain bytes, aligned for any scalar. Valid until the record is next changed. */
  od_string (*read_bytes)(const od_record* record);

  /* Drops places past `size`, or adds empty ones. */
  od_status* (*resize_record)(od_call* call, od_record* record, int64_t size);
  /* Makes place `index` share `tensor`, which the host gave this call; NULL empties the place. The
   * record grows as needed. */
  od_status* (*store_tensor)(od_call* call, od_record* record, int64_t index,
                             const od_tensor* tensor);
  /* Puts a new tensor in place `index`, for the kernel to fill. The record grows as needed. */
  od_status* (*allocate_tensor)(od_call* call, od_record* record, int64_t index, od_dtype dtype,
                                const int64_t* dims, int32_t rank, od_tensor** out_tensor);
  /* The tensor in place `index`, to change in place. It is copied first if anything else holds its
   * memory, so what was read before keeps its value. */
  od_status* (*write_tensor)(od_call* call, od_record* record, int64_t index,
                             od_tensor** out_tensor);
  /* The plain bytes, to change in place, cut or extended with zeros to `size`. */
  od_status* (*write_bytes)(od_call* call, od_record* record, size_t size, void** out_bytes);

  /* Queues the call on a record that it has locked exclusively; `compute` must return this
   * function's result at once. The run goes on with other nodes, and calls `compute` afresh when
   * the record or its queue has changed. No thread waits inside a plugin, so a cancel, a deadline
   * or a close needs nothing from it. */
  od_status* (*wait)(od_call* call, od_record* record);
  /* How many calls are queued on the record ahead of this one: for first come, first served. */
  int32_t (*waiting_ahead)(od_call* call, const od_record* record);

  /* -- Files that a graph names, in `compute`. Since 1.1 --
   *
   * These check the very thing that they open, and fail with OD_PERMISSION_DENIED if the node may
   * not use it. Else `*out_descriptor` is the kernel's to close, or the system's errno, negated. */

  /* Like open(2), with O_CLOEXEC and the mode 0666. */
  od_status* (*open_file)(od_call* call, const char* path, int32_t flags, int32_t* out_descriptor);
  /* Opens the folder that holds `path`, to make, replace or remove that one entry with mkdirat(2),
   * renameat(2) and their kin. */
  od_status* (*open_folder_of)(od_call* call, const char* path, int32_t* out_descriptor);

  /* -- Also since 1.1 -- */

  /* During `init`: gives a gradient function, as in od_op, to an op that any plugin may define. It
   * is used if the op has none, or if this plugin is preferred to the op's. */
  od_status* (*register_gradient)(const od_load* load, const char* op, void* data,
                                  od_status* (*gradient)(void* data, const od_gradient* task));
  /* In `compile`: 32 hexadecimal digits, the same in every process, that stand for the task's ops,
   * attributes, edges, shapes and known values, and for the plugin's build and options. They are
   * valid until `compile` returns. The first call reads all frozen values. */
  od_status* (*hash_compilation)(const od_compilation* task, const char** out_digits);
  /* In `compute`: sets `count` elements, from `first` on, of the string tensor in a record's place
   * `index`. Unlike `write_tensor`, it costs only as much as those strings. */
  od_status* (*write_strings)(od_call* call, od_record* record, int64_t index, int64_t first,
                              const od_string* strings, int64_t count);
} od_host;

enum {
  /* Never unmap the library: something outside it keeps pointers to its code. */
  OD_PLUGIN_RESIDENT = 1U << 0U
};

/* What a plugin is. It has static storage. */
typedef struct od_plugin {
  size_t struct_size;
  /* The oldest ABI that the plugin can work with. An older host refuses it and calls nothing more.
   * A plugin may use later entries too, after testing for them with OD_HAS. */
  uint32_t abi_needed;
  uint32_t abi_built; /* OD_ABI_VERSION */
  const char* name;
  const char* version;
  uint32_t flags; /* OD_PLUGIN_* */
  /* Registers everything. Several runtimes may load one library, so all mutable state belongs in
   * `*out_instance`. A failing `init` frees what it made; `shutdown` is then not called. */
  od_status* (*init)(const od_host* host, const od_load* load, void** out_instance);
  /* Called after the last kernel instance is destroyed, and before unmapping. Optional. */
  void (*shutdown)(void* instance);
} od_plugin;

/* The one symbol that a plugin exports. It must do nothing but return its od_plugin. */
__attribute__((visibility("default"))) const od_plugin* od_plugin_query(void);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*, performance-enum-size, readability-identifier-naming) */

#endif /* OPDOCK_PLUGIN_H */
