// TFE_Context and TFE_TensorHandle.

#include "eager.h"

#include "options.h"
#include "runtime.h"

struct TFE_ContextOptions {
  std::string config;
  bool is_async = false;
  TFE_Context::Policy policy = TFE_DEVICE_PLACEMENT_SILENT;
};

struct TFE_TensorDebugInfo {
  opdock::Shape shape;
};

namespace opdock::tf {
namespace {

// A cache is full at either of these. A key holds the call's attributes, which may be large
// tensors.
constexpr size_t kMostCalls = 2048;
constexpr size_t kMostKeyBytes = 32 << 20;

// Equal for two calls only if one node can serve both.
std::string KeyOf(const TFE_Op& op) {
  std::string key;
  key.reserve(128);
  const auto add = [&](std::string_view part) {
    const auto size = static_cast<uint32_t>(part.size());
    key.append(BytesOf(&size, sizeof size)).append(part);
  };
  add(op.signature.name);
  add(op.device);
  for (const Feed& input : op.inputs) key += static_cast<char>(input.value.dtype());
  key += '\0';
  add(BytesOf(op.list_sizes.data(), op.list_sizes.size() * sizeof(int)));
  for (const auto& [name, value] : op.attrs) {
    add(name);
    add(SerializeAttrValue(value));
  }
  return key;
}

// Whether it asks for a new variable, which only its handle reaches.
bool IsAnonymous(const TFE_Op& op) {
  const auto name = op.attrs.find("shared_name");
  return name != op.attrs.end() &&
         std::ranges::count(name->second.strings(), "cd2c89b7-88b7-44c8-ad83-06c2a9158347") > 0;
}

// All nodes share the placeholders, so a call that is refused leaves nothing behind.
Output PlaceholderFor(Graph& graph, DType dtype, size_t position) {
  const std::string name = fmt::format("input_{}_{}", position, NameOf(dtype));
  if (const Operation found = graph.FindOperation(name)) return found;
  return graph.Add("Placeholder", {}, {{"dtype", dtype}}, name);
}

Operation AddNode(Graph& graph, const TFE_Op& op, const std::string& name) {
  std::vector<Output> inputs;
  inputs.reserve(op.inputs.size());
  for (const Feed& input : op.inputs) {
    inputs.push_back(PlaceholderFor(graph, input.value.dtype(), inputs.size()));
  }
  OperationBuilder builder = graph.NewOperation(op.signature.name, name);
  Attrs attrs = op.attrs;
  std::span<const Output> rest = inputs;
  std::span<const int> sizes = op.list_sizes;
  const std::vector<ArgSpec>& args = op.signature.inputs;
  for (size_t i = 0; i < args.size() && !sizes.empty(); ++i) {
    // A list may be given one tensor at a time, and then takes what the later arguments leave.
    size_t calls = 1;
    if (args[i].is_list() && sizes[0] < 0) {
      while (calls + args.size() - i - 1 < sizes.size() && sizes[calls] < 0) ++calls;
    }
    const size_t count = sizes[0] < 0 ? calls : sizes[0];
    if (args[i].is_list() || sizes[0] >= 0) {
      builder.InputList({rest.begin(), rest.begin() + count});
    } else {
      builder.Input(rest[0]);
    }
    // As in TensorFlow, an input's type wins over the attribute, which clients set to a default.
    if (count > 0) attrs.erase(args[i].type_attr);
    rest = rest.subspan(count);
    sizes = sizes.subspan(calls);
  }
  Require(sizes.empty(), "op {} takes {} inputs, but got more", op.signature.name, args.size());
  for (const auto& [key, value] : attrs) builder.Attr(key, value);
  return builder.Device(op.device).Finish();
}

}  // namespace
}  // namespace opdock::tf

struct TFE_Context::Cache {
  opdock::Graph graph;
  opdock::Session session;
  std::unordered_map<std::string, opdock::Operation> nodes;  // by all that describes the call
  size_t key_bytes = 0;
};

TFE_Context::TFE_Context(const opdock::SessionOptions& options, Policy policy)
    : options_(options),
      functions_(opdock::tf::DefaultRuntime()),
      state_(functions_, options),
      policies_{{{}, policy}} {
  StartNewCache();
}

void TFE_Context::StartNewCache() {
  opdock::Graph graph(opdock::tf::DefaultRuntime());
  graph.Import(functions_.Export());
  cache_ = std::make_shared<Cache>(Cache{graph, opdock::Session(graph, state_)});
}

void TFE_Context::AddFunction(const TF_Function& function) {
  const std::lock_guard lock(mutex_);
  function.def.AddTo(functions_);
  function.def.AddTo(cache_->graph);
}

bool TFE_Context::HasFunction(std::string_view name) {
  const std::shared_lock lock(mutex_);
  return std::ranges::count(opdock::FunctionDef::AllOf(functions_), name,
                            &opdock::FunctionDef::name) > 0;
}

void TFE_Context::RemoveFunction(const std::string& name) {
  opdock::tf::Require(HasFunction(name), "the context has no function '{}'", name);
  const std::lock_guard lock(mutex_);
  opdock::Graph others(opdock::tf::DefaultRuntime());
  for (const opdock::FunctionDef& function : opdock::FunctionDef::AllOf(functions_)) {
    if (function.name() != name) function.AddTo(others);
  }
  functions_ = others;
  removed_.push_back(signatures_.extract(name));
  StartNewCache();
}

TFE_Context::Policy TFE_Context::policy() {
  const std::shared_lock lock(mutex_);
  const auto own = policies_.find(std::this_thread::get_id());
  return own != policies_.end() ? own->second : policies_.at({});
}

void TFE_Context::set_policy(Policy policy) {
  const std::lock_guard lock(mutex_);
  policies_[std::this_thread::get_id()] = policy;
}

const opdock::Signature& TFE_Context::SignatureOf(const std::string& name) {
  {
    const std::shared_lock lock(mutex_);
    if (const auto found = signatures_.find(name); found != signatures_.end()) return found->second;
  }
  const std::lock_guard lock(mutex_);
  return signatures_.emplace(name, opdock::DescribeOp(functions_, name).signature).first->second;
}

std::pair<opdock::Operation, std::shared_ptr<TFE_Context::Cache>> TFE_Context::NodeFor(
    const TFE_Op& op) {
  using opdock::tf::kMostCalls;
  using opdock::tf::kMostKeyBytes;
  std::string key = opdock::tf::KeyOf(op);
  {
    const std::shared_lock lock(mutex_);
    const auto found = cache_->nodes.find(key);
    if (found != cache_->nodes.end()) return {found->second, cache_};
  }
  const std::lock_guard lock(mutex_);
  const auto found = cache_->nodes.find(key);
  if (found != cache_->nodes.end()) return {found->second, cache_};
  if (cache_->nodes.size() >= kMostCalls || cache_->key_bytes >= kMostKeyBytes) StartNewCache();
  // State such as a random stream goes by its node's name, so that is the same in every cache.
  const std::string name =
      fmt::format("call_{:x}_{}", std::hash<std::string>()(key), times_cleared_);
  const opdock::Operation node = opdock::tf::AddNode(cache_->graph, op, name);
  cache_->key_bytes += key.size();
  cache_->nodes.emplace(std::move(key), node);
  return {node, cache_};
}

std::vector<opdock::Tensor> TFE_Context::Execute(TFE_Op& op, int capacity) {
  const auto [node, cache] = NodeFor(op);
  opdock::tf::Require(node.output_count() <= capacity,
                      "op {} has {} results, but there is room for {}", op.signature.name,
                      node.output_count(), capacity);
  for (int i = 0; i < node.input_count(); ++i) op.inputs[i].output = node.input(i);
  if (opdock::tf::IsAnonymous(op)) {
    // A session keeps a node's handles, so it would give the same variable again.
    return opdock::Session(cache->graph, options_).Run(op.inputs, node.outputs());
  }
  if (node.output_count() == 0) return cache->session.Run(op.inputs, {}, {node});
  return cache->session.Run(op.inputs, node.outputs());
}

void TFE_Context::ClearCaches() {
  const std::lock_guard lock(mutex_);
  ++times_cleared_;
  StartNewCache();
}

namespace opdock::tf {
namespace {

const TFE_TensorHandle& Checked(const TFE_TensorHandle* handle) {
  Require(handle != nullptr, "the tensor handle is null");
  return *handle;
}

const TF_Tensor& TensorOf(const TFE_TensorHandle* handle) { return *Checked(handle).tensor; }

}  // namespace

extern "C" {

TFE_ContextOptions* TFE_NewContextOptions() { return new TFE_ContextOptions; }
void TFE_DeleteContextOptions(TFE_ContextOptions* options) { delete options; }

void TFE_ContextOptionsSetConfig(TFE_ContextOptions* options, const void* proto, size_t length,
                                 TF_Status* status) {
  Guard(status, [&] { options->config = CheckedConfig(BytesOf(proto, length)); });
}

void TFE_ContextOptionsSetAsync(TFE_ContextOptions* options, unsigned char is_async) {
  options->is_async = is_async != 0;
}

TFE_Context* TFE_NewContext(const TFE_ContextOptions* options, TF_Status* status) {
  return Guard(status, [&] {
    const SessionOptions settings = ReadConfig(options != nullptr ? options->config : "", true);
    if (options != nullptr && options->is_async) {
      NoteOnce("an asynchronous eager context runs each op at once in opdock");
    }
    return new TFE_Context(settings,
                           options != nullptr ? options->policy : TFE_ContextOptions().policy);
  });
}

void TFE_DeleteContext(TFE_Context* context) { delete context; }
void TFE_ContextClearCaches(TFE_Context* context) {
  OrZero([&] { context->ClearCaches(); });
}

TF_DeviceList* TFE_ContextListDevices(TFE_Context* context, TF_Status* status) {
  return Guard(status, [&] { return ListDevices(context->options()); });
}

void TFE_ContextAddFunction(TFE_Context* context, TF_Function* function, TF_Status* status) {
  Guard(status, [&] { context->AddFunction(*function); });
}

void TFE_ContextAddFunctionDef(TFE_Context* context, const char* proto, size_t length,
                               TF_Status* status) {
  Guard(status, [&] { context->AddFunction({FunctionDef(std::string(proto, length))}); });
}

unsigned char TFE_ContextHasFunction(TFE_Context* context, const char* name) {
  return OrZero([&] { return context->HasFunction(name); }) ? 1 : 0;
}

void TFE_ContextRemoveFunction(TFE_Context* context, const char* name, TF_Status* status) {
  Guard(status, [&] { context->RemoveFunction(name); });
}

void TFE_ContextOptionsSetDevicePlacementPolicy(TFE_ContextOptions* options,
                                                TFE_ContextDevicePlacementPolicy policy) {
  options->policy = policy;
}

void TFE_ContextSetThreadLocalDevicePlacementPolicy(TFE_Context* context,
                                                    TFE_ContextDevicePlacementPolicy policy) {
  OrZero([&] { context->set_policy(policy); });
}

TFE_ContextDevicePlacementPolicy TFE_ContextGetDevicePlacementPolicy(TFE_Context* context) {
  return context->policy();
}

// What TensorFlow keeps for a step lasts here as long as its handles do.
void TFE_ContextStartStep(TFE_Context* /*context*/) {}
void TFE_ContextEndStep(TFE_Context* /*context*/) {}

void TFE_ContextEnableRunMetadata(TFE_Context* /*context*/) {
  NoteOnce("RunMetadata stays empty in opdock; the config's `profile` traces any client");
}
void TFE_ContextDisableRunMetadata(TFE_Context* /*context*/) {}
void TFE_ContextExportRunMetadata(TFE_Context* /*context*/, TF_Buffer* metadata,
                                  TF_Status* status) {
  Guard(status, [&] { Fill(metadata, ""); });
}

TFE_TensorDebugInfo* TFE_TensorHandleTensorDebugInfo(TFE_TensorHandle* handle, TF_Status* status) {
  return Guard(status, [&] {
    return new TFE_TensorDebugInfo{TensorOf(handle).Describe(std::mem_fn(&Tensor::shape))};
  });
}

void TFE_DeleteTensorDebugInfo(TFE_TensorDebugInfo* info) { delete info; }
int TFE_TensorDebugInfoOnDeviceNumDims(TFE_TensorDebugInfo* info) { return info->shape.rank(); }
int64_t TFE_TensorDebugInfoOnDeviceDim(TFE_TensorDebugInfo* info, int axis) {
  return axis >= 0 && axis < info->shape.rank() ? info->shape.dims()[axis] : -1;
}

TFE_TensorHandle* TFE_NewTensorHandle(const TF_Tensor* tensor, TF_Status* status) {
  return Guard(status, [&] {
    Require(tensor != nullptr, "the tensor is null");
    return new TFE_TensorHandle{std::shared_ptr<TF_Tensor>(tensor->Share())};
  });
}

void TFE_DeleteTensorHandle(TFE_TensorHandle* handle) { delete handle; }

TF_Tensor* TFE_TensorHandleResolve(TFE_TensorHandle* handle, TF_Status* status) {
  return Guard(status, [&] { return TensorOf(handle).Share(); });
}

TFE_TensorHandle* TFE_TensorHandleCopySharingTensor(TFE_TensorHandle* handle, TF_Status* status) {
  return Guard(status, [&] { return new TFE_TensorHandle(Checked(handle)); });
}

TFE_TensorHandle* TFE_TensorHandleCopyToDevice(TFE_TensorHandle* handle, TFE_Context* context,
                                               const char* device, TF_Status* status) {
  return Guard(status, [&] {
    return new TFE_TensorHandle{Checked(handle).tensor, FindDevice(context->options(), device)};
  });
}

TF_DataType TFE_TensorHandleDataType(TFE_TensorHandle* handle) {
  return OrZero([&] { return TF_TensorType(&TensorOf(handle)); });
}

int TFE_TensorHandleNumDims(TFE_TensorHandle* handle, TF_Status* status) {
  return GuardSize(status, [&] { return TF_NumDims(&TensorOf(handle)); });
}

int64_t TFE_TensorHandleDim(TFE_TensorHandle* handle, int axis, TF_Status* status) {
  return GuardSize(status, [&] {
    const int64_t size = TF_Dim(&TensorOf(handle), axis);
    Require(size >= 0, "the tensor has no axis {}", axis);
    return size;
  });
}

int64_t TFE_TensorHandleNumElements(TFE_TensorHandle* handle, TF_Status* status) {
  return GuardSize(status, [&] { return TF_TensorElementCount(&TensorOf(handle)); });
}

const char* TFE_TensorHandleDeviceName(TFE_TensorHandle* handle, TF_Status* status) {
  return Guard(status,
               [&] { return Checked(handle).device.empty() ? kCpuName : handle->device.c_str(); });
}

const char* TFE_TensorHandleBackingDeviceName(TFE_TensorHandle* handle, TF_Status* status) {
  return Guard(status, [&] {
    Checked(handle);
    return kCpuName;
  });
}

}  // extern "C"
}  // namespace opdock::tf
