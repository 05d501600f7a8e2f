// Every name of ABI 1.0, for layout.cc.

SIZE(od_string) FIELD(od_string, data) FIELD(od_string, size)

FIELD(od_tensor, struct_size) FIELD(od_tensor, data) FIELD(od_tensor, offset)
FIELD(od_tensor, dims) FIELD(od_tensor, count) FIELD(od_tensor, rank) FIELD(od_tensor, dtype)
FIELD(od_tensor, device)

SIZE(od_shape) FIELD(od_shape, dims) FIELD(od_shape, rank)

FIELD(od_info, struct_size) FIELD(od_info, dtype) FIELD(od_info, is_ref) FIELD(od_info, shape)
FIELD(od_info, constant) FIELD(od_info, values) FIELD(od_info, value_count)
FIELD(od_info, held_dtype) FIELD(od_info, held_shape)

SIZE(od_attr) FIELD(od_attr, name) FIELD(od_attr, kind) FIELD(od_attr, is_list)
FIELD(od_attr, count) FIELD(od_attr, values)

FIELD(od_node, struct_size) FIELD(od_node, name) FIELD(od_node, op) FIELD(od_node, inputs)
FIELD(od_node, outputs) FIELD(od_node, attrs) FIELD(od_node, input_count)
FIELD(od_node, output_count) FIELD(od_node, attr_count) FIELD(od_node, producer)

SIZE(od_edge) FIELD(od_edge, node) FIELD(od_edge, index)

FIELD(od_gradient, struct_size) FIELD(od_gradient, builder) FIELD(od_gradient, node)
FIELD(od_gradient, inputs) FIELD(od_gradient, outputs) FIELD(od_gradient, output_gradients)
FIELD(od_gradient, wanted) FIELD(od_gradient, input_gradients)

FIELD(od_op, struct_size) FIELD(od_op, signature) FIELD(od_op, summary) FIELD(od_op, flags)
FIELD(od_op, data) FIELD(od_op, infer) FIELD(od_op, gradient)

FIELD(od_call, struct_size) FIELD(od_call, inputs) FIELD(od_call, input_count)
FIELD(od_call, output_count) FIELD(od_call, threads) FIELD(od_call, stream)

SIZE(od_constraint) FIELD(od_constraint, attr) FIELD(od_constraint, dtypes)

FIELD(od_kernel, struct_size) FIELD(od_kernel, op) FIELD(od_kernel, device)
FIELD(od_kernel, constraints) FIELD(od_kernel, constraint_count) FIELD(od_kernel, host_inputs)
FIELD(od_kernel, host_outputs) FIELD(od_kernel, carried_inputs) FIELD(od_kernel, data)
FIELD(od_kernel, create) FIELD(od_kernel, compute) FIELD(od_kernel, destroy)

FIELD(od_subgraph_node, struct_size) FIELD(od_subgraph_node, node) FIELD(od_subgraph_node, inputs)
FIELD(od_subgraph_node, use_counts) FIELD(od_subgraph_node, claimable)

FIELD(od_subgraph, struct_size) FIELD(od_subgraph, nodes) FIELD(od_subgraph, node_count)

FIELD(od_claim, struct_size) FIELD(od_claim, nodes) FIELD(od_claim, node_count)
FIELD(od_claim, inputs) FIELD(od_claim, input_count) FIELD(od_claim, outputs)
FIELD(od_claim, output_count) FIELD(od_claim, kernel) FIELD(od_claim, release)

FIELD(od_claimer, struct_size) FIELD(od_claimer, data) FIELD(od_claimer, inspect)

FIELD(od_device, struct_size) FIELD(od_device, name) FIELD(od_device, description)
FIELD(od_device, ordinal) FIELD(od_device, data) FIELD(od_device, allocate)
FIELD(od_device, release) FIELD(od_device, upload) FIELD(od_device, download)
FIELD(od_device, copy) FIELD(od_device, create_stream) FIELD(od_device, destroy_stream)
FIELD(od_device, record_event) FIELD(od_device, await_event) FIELD(od_device, destroy_event)
FIELD(od_device, begin_run) FIELD(od_device, end_run)

FIELD(od_load, struct_size) FIELD(od_load, name) FIELD(od_load, folder) FIELD(od_load, options)
FIELD(od_load, option_count) FIELD(od_load, threads)

FIELD(od_host, struct_size) FIELD(od_host, abi_version) FIELD(od_host, make_status)
FIELD(od_host, status_code) FIELD(od_host, status_message) FIELD(od_host, free_status)
FIELD(od_host, log) FIELD(od_host, allocate_cache) FIELD(od_host, release_cache)
FIELD(od_host, register_op) FIELD(od_host, register_kernel) FIELD(od_host, register_claimer)
FIELD(od_host, register_device) FIELD(od_host, set_output_info) FIELD(od_host, add_node)
FIELD(od_host, describe_node) FIELD(od_host, claim) FIELD(od_host, allocate_output)
FIELD(od_host, share_output) FIELD(od_host, output_is_read) FIELD(od_host, allocate_scratch)
FIELD(od_host, allocate_temporary) FIELD(od_host, tensor_stamp) FIELD(od_host, check_file_access)
FIELD(od_host, parallel_for) FIELD(od_host, check_cancelled) FIELD(od_host, begin_span)
FIELD(od_host, end_span) FIELD(od_host, open_record) FIELD(od_host, edit_variant)
FIELD(od_host, record_type) FIELD(od_host, record_name) FIELD(od_host, lock_records)
FIELD(od_host, record_version) FIELD(od_host, record_size) FIELD(od_host, read_tensor)
FIELD(od_host, read_bytes) FIELD(od_host, resize_record) FIELD(od_host, store_tensor)
FIELD(od_host, allocate_tensor) FIELD(od_host, write_tensor) FIELD(od_host, write_bytes)
FIELD(od_host, wait) FIELD(od_host, waiting_ahead)

FIELD(od_plugin, struct_size) FIELD(od_plugin, abi_needed) FIELD(od_plugin, abi_built)
FIELD(od_plugin, name) FIELD(od_plugin, version) FIELD(od_plugin, flags) FIELD(od_plugin, init)
FIELD(od_plugin, shutdown)

VALUE(OD_OK) VALUE(OD_CANCELLED) VALUE(OD_UNKNOWN) VALUE(OD_INVALID_ARGUMENT)
VALUE(OD_DEADLINE_EXCEEDED) VALUE(OD_NOT_FOUND) VALUE(OD_ALREADY_EXISTS)
VALUE(OD_PERMISSION_DENIED) VALUE(OD_RESOURCE_EXHAUSTED) VALUE(OD_FAILED_PRECONDITION)
VALUE(OD_ABORTED) VALUE(OD_OUT_OF_RANGE) VALUE(OD_UNIMPLEMENTED) VALUE(OD_INTERNAL)
VALUE(OD_UNAVAILABLE) VALUE(OD_DATA_LOSS) VALUE(OD_UNAUTHENTICATED) VALUE(OD_NO_DTYPE)
VALUE(OD_FLOAT32) VALUE(OD_FLOAT64) VALUE(OD_INT32) VALUE(OD_UINT8) VALUE(OD_INT16) VALUE(OD_INT8)
VALUE(OD_STRING) VALUE(OD_COMPLEX64) VALUE(OD_INT64) VALUE(OD_BOOL) VALUE(OD_QINT8)
VALUE(OD_QUINT8) VALUE(OD_QINT32) VALUE(OD_BFLOAT16) VALUE(OD_QINT16) VALUE(OD_QUINT16)
VALUE(OD_UINT16) VALUE(OD_COMPLEX128) VALUE(OD_FLOAT16) VALUE(OD_RESOURCE) VALUE(OD_VARIANT)
VALUE(OD_UINT32) VALUE(OD_UINT64) VALUE(OD_ATTR_INT) VALUE(OD_ATTR_FLOAT) VALUE(OD_ATTR_BOOL)
VALUE(OD_ATTR_STRING) VALUE(OD_ATTR_TYPE) VALUE(OD_ATTR_SHAPE) VALUE(OD_ATTR_TENSOR)
VALUE(OD_ATTR_FUNC) VALUE(OD_OP_STATEFUL) VALUE(OD_OP_WRITES) VALUE(OD_OP_WAITS)
VALUE(OD_OP_FORWARDS) VALUE(OD_OP_HANDLE) VALUE(OD_LIFETIME_SESSION) VALUE(OD_LIFETIME_HANDLES)
VALUE(OD_OP_EXTERNAL)
VALUE(OD_LOG_INFO) VALUE(OD_LOG_WARNING) VALUE(OD_LOG_ERROR) VALUE(OD_PLUGIN_RESIDENT)
VALUE(OD_UNKNOWN_SIZE) VALUE(OD_UNKNOWN_VALUE) VALUE(OD_VARIABLE_TYPE) VALUE(OD_MAKE_ABI(1, 2))
VALUE(OD_DTYPE_BIT(40))
