// TF_Function, and loops, which become a While node with two functions.

#include <set>

#include "handles.h"
#include "runtime.h"

namespace opdock::tf {
namespace {

// The stateful nodes of a function's body. Throws if the body reads from outside itself.
std::vector<Operation> EffectsOf(const std::vector<Operation>& body, const FunctionSpec& spec) {
  std::set<const internal::Node*> nodes;
  for (const Operation node : body) nodes.insert(node.node());
  const auto require_inside = [&](Output output) {
    Require(
        nodes.contains(output.operation().node()) || std::ranges::count(spec.inputs, output) > 0,
        "function {} needs '{}', which is neither in its body nor among its inputs", spec.name,
        output.name());
  };
  std::ranges::for_each(spec.outputs, require_inside);
  std::vector<Operation> effects;
  for (const Operation node : body) {
    std::ranges::for_each(node.inputs(), require_inside);
    if (node.is_stateful()) effects.push_back(node);
  }
  return effects;
}

// What TF_WhileParams points into. Its `cond_graph` leads back to this.
struct Loop : TF_Graph {
  Graph outer;
  std::vector<Output> initial;
  TF_Graph body;
  std::vector<TF_Output> cond_inputs;
  std::vector<TF_Output> body_inputs;
  std::vector<TF_Output> body_outputs;
};

std::unique_ptr<Loop> TakeLoop(const TF_WhileParams* params) {
  return std::unique_ptr<Loop>(static_cast<Loop*>(params->cond_graph));
}

// A loop's variables may change their shapes, so these have none.
std::vector<TF_Output> AddArguments(Graph& graph, const std::vector<Output>& like) {
  return ListOf(static_cast<int>(like.size()), [&](int i) {
    return Wrap(
        graph.Add("Placeholder", {}, {{"dtype", like[i].dtype()}}, fmt::format("loop_input_{}", i))
            .output(0));
  });
}

// Copies a part of a loop, and the functions that it may call, into `outer`.
FunctionRef AddPart(Graph& outer, const Graph& part, const FunctionSpec& spec) {
  const FunctionDef function(part, spec, {.appends_hash = true});
  for (const FunctionDef& callee : FunctionDef::AllOf(part)) callee.AddTo(outer);
  function.AddTo(outer);
  return {function.name(), {}};
}

std::vector<Output> FinishLoop(Loop& loop, Output condition, const char* name) {
  Require(name != nullptr && *name != '\0', "a loop needs a name");
  Require(condition && condition.dtype() == DType::kBool,
          "loop '{}' needs a bool as its cond_output", name);
  const int count = static_cast<int>(loop.initial.size());
  const std::vector<Output> next = Unwrap(loop.body_outputs.data(), count);
  for (int i = 0; i < count; ++i) {
    Require(next[i] && next[i].dtype() == loop.initial[i].dtype(),
            "loop '{}' needs {} as body_outputs[{}]", name, NameOf(loop.initial[i].dtype()), i);
  }
  const FunctionRef cond = AddPart(
      loop.outer, loop.Get(), {"loop_cond", Unwrap(loop.cond_inputs.data(), count), {condition}});
  const FunctionRef body = AddPart(loop.outer, loop.body.Get(),
                                   {"loop_body", Unwrap(loop.body_inputs.data(), count), next});
  // Clients that make up names probe for TensorFlow's own nodes, and so may use one twice.
  std::string node = fmt::format("{}/While", name);
  for (int i = 1; loop.outer.FindOperation(node); ++i) node = fmt::format("{}/While_{}", name, i);
  return loop.outer.Add("While", loop.initial, {{"cond", cond}, {"body", body}}, node).outputs();
}

}  // namespace

extern "C" {

TF_Function* TF_GraphToFunction(const TF_Graph* graph, const char* name, unsigned char append_hash,
                                int operation_count, const TF_Operation* const* operations,
                                int input_count, const TF_Output* inputs, int output_count,
                                const TF_Output* outputs, const char* const* output_names,
                                const TF_FunctionOptions* options, const char* description,
                                TF_Status* status) {
  return TF_GraphToFunctionWithControlOutputs(
      graph, name, append_hash, operation_count, operations, input_count, inputs, output_count,
      outputs, output_names, 0, nullptr, nullptr, options, description, status);
}

TF_Function* TF_GraphToFunctionWithControlOutputs(
    const TF_Graph* graph, const char* name, unsigned char append_hash, int operation_count,
    const TF_Operation* const* operations, int input_count, const TF_Output* inputs,
    int output_count, const TF_Output* outputs, const char* const* output_names, int control_count,
    const TF_Operation* const* controls, const char* const* control_names,
    const TF_FunctionOptions* /*options*/, const char* description, TF_Status* status) {
  return Guard(status, [&] {
    FunctionSpec spec{name, Unwrap(inputs, input_count), Unwrap(outputs, output_count)};
    std::vector<Operation> body = Unwrap(operations, operation_count);
    if (operation_count < 0) {
      body = graph->Get().Operations();
      std::erase_if(body, [&](Operation node) {
        return std::ranges::count(spec.inputs, node, &Output::operation) > 0;
      });
    }
    spec.effects = EffectsOf(body, spec);
    FunctionDef::Naming naming{ListOf(output_names != nullptr ? output_count : 0,
                                      [&](int i) { return std::string(output_names[i]); }),
                               description != nullptr ? description : "", append_hash != 0};
    std::set<std::string> labels;
    for (int i = 0; i < control_count; ++i) {
      const Operation control = Unwrap(controls[i]);
      Require(std::ranges::count(body, control) > 0,
              "control output '{}' is not in the body of function {}", control.name(), name);
      const std::string label = control_names != nullptr ? control_names[i] : control.name();
      Require(labels.insert(label).second, "two control outputs have the name '{}'", label);
      naming.effects[control.name()] = label;
      if (std::ranges::count(spec.effects, control) == 0) spec.effects.push_back(control);
    }
    return new TF_Function{FunctionDef(graph->Get(), spec, naming)};
  });
}

TF_Function* TF_FunctionImportFunctionDef(const void* proto, size_t length, TF_Status* status) {
  return Guard(status,
               [&] { return new TF_Function{FunctionDef(std::string(BytesOf(proto, length)))}; });
}

void TF_DeleteFunction(TF_Function* function) { delete function; }
const char* TF_FunctionName(TF_Function* function) { return function->def.name().c_str(); }

void TF_FunctionToFunctionDef(TF_Function* function, TF_Buffer* proto, TF_Status* status) {
  Guard(status, [&] { Fill(proto, function->def.bytes()); });
}

void TF_FunctionSetAttrValueProto(TF_Function* function, const char* name, const void* proto,
                                  size_t length, TF_Status* status) {
  Guard(status, [&] { function->def.SetAttr(name, ParseAttrValue(BytesOf(proto, length))); });
}

void TF_FunctionGetAttrValueProto(TF_Function* function, const char* name, TF_Buffer* proto,
                                  TF_Status* status) {
  Guard(status, [&] {
    const std::optional<AttrValue> value = function->def.FindAttr(name);
    Require(value.has_value(), "function {} has no attribute '{}'", function->def.name(), name);
    Fill(proto, SerializeAttrValue(*value));
  });
}

void TF_GraphCopyFunction(TF_Graph* graph, const TF_Function* function, const TF_Function* gradient,
                          TF_Status* status) {
  Guard(status, [&] {
    Require(function != nullptr, "the function is null");
    function->def.AddTo(graph->Get(), gradient != nullptr ? &gradient->def : nullptr);
  });
}

int TF_GraphNumFunctions(TF_Graph* graph) {
  return OrZero([&] { return static_cast<int>(FunctionDef::AllOf(graph->Get()).size()); });
}

int TF_GraphGetFunctions(TF_Graph* graph, TF_Function** functions, int capacity,
                         TF_Status* status) {
  return Guard(status, [&] {
    int count = 0;
    for (FunctionDef& def : FunctionDef::AllOf(graph->Get())) {
      if (count < capacity) functions[count++] = new TF_Function{std::move(def)};
    }
    return count;
  });
}

TF_WhileParams TF_NewWhile(TF_Graph* graph, TF_Output* inputs, int count, TF_Status* status) {
  Loop* loop = Guard(status, [&] {
    Require(count > 0, "a loop needs at least one input");
    const std::vector<Output> initial = Unwrap(inputs, count);
    Graph cond(DefaultRuntime());
    Graph body(DefaultRuntime());
    return new Loop{{cond},
                    graph->Get(),
                    initial,
                    {body},
                    AddArguments(cond, initial),
                    AddArguments(body, initial),
                    std::vector<TF_Output>(count, {nullptr, -1})};
  });
  if (loop == nullptr) return {};
  return {count,
          loop,
          loop->cond_inputs.data(),
          {nullptr, -1},
          &loop->body,
          loop->body_inputs.data(),
          loop->body_outputs.data(),
          nullptr};
}

void TF_FinishWhile(const TF_WhileParams* params, TF_Status* status, TF_Output* outputs) {
  const std::unique_ptr<Loop> loop = TakeLoop(params);
  Guard(status, [&] {
    Require(loop != nullptr, "these parameters do not come from a TF_NewWhile that succeeded");
    WrapInto(FinishLoop(*loop, Unwrap(params->cond_output), params->name), outputs,
             params->ninputs);
  });
}

void TF_AbortWhile(const TF_WhileParams* params) { TakeLoop(params); }

}  // extern "C"
}  // namespace opdock::tf
