#include "ops/case_graph.h"

namespace opdock::testing {
namespace {

using conform::Refuse;
using conform::Term;

DType DTypeSuggestedBy(const Term& term) {
  if (!term.dtype.empty()) return conform::DTypeNamed(term.dtype);
  const auto holds = [&](const char* text) { return term.text.find(text) != std::string::npos; };
  if (holds("'")) return DType::kString;
  if (holds("true") || holds("false")) return DType::kBool;
  return DType::kFloat32;
}

// For an input that has no dtype of its own. `attrs` holds the types that are already decided.
DType DTypeFor(const Term& term, const ArgSpec& arg, const Signature& op, const Attrs& attrs) {
  if (arg.dtype != DType::kNone && arg.dtype != DType::kResource) return arg.dtype;
  const DType suggested = DTypeSuggestedBy(term);
  if (arg.type_attr.empty()) return suggested;
  if (attrs.contains(arg.type_attr)) return attrs.at(arg.type_attr).types()[0];
  if (suggested != DType::kFloat32) return suggested;

  const AttrSpec& attr = *op.FindAttr(arg.type_attr);
  if (attr.default_value) return attr.default_value->types()[0];
  for (const DType common : {DType::kFloat32, DType::kInt32}) {
    if (conform::Allows(attr, common)) return common;
  }
  return attr.allowed_types[0];
}

Shape StaticShape(const Tensor& value, Known known) {
  if (known == Known::kNothing || known == Known::kOnlyConstants) return Shape::Unknown();
  std::vector<int64_t> dims = value.shape().dims();
  if (known == Known::kRanks) std::ranges::fill(dims, Shape::kUnknown);
  if (known == Known::kAllButBatch && !dims.empty()) dims[0] = Shape::kUnknown;
  return dims;
}

}  // namespace

const std::map<std::string, OpInfo, std::less<>>& StandardOps() {
  static const auto kOps = [] {
    std::map<std::string, OpInfo, std::less<>> ops;
    for (const OpInfo& op : Portable().Ops()) ops.emplace(op.signature.name, op);
    return ops;
  }();
  return kOps;
}

Tensor Literal(std::string_view text) {
  const Term term = conform::ParseTerm(text);
  const conform::Settings none;
  conform::Random random(0, "");
  conform::Sizes sizes(none, random, conform::Scale::kSmall, {});
  const bool is_shape_alone = term.kind == Term::Kind::kRandom;  // of a tensor without elements
  return MakeConstant(DTypeSuggestedBy(term), term.text + (is_shape_alone ? "{}" : ""), sizes);
}

CaseGraph::CaseGraph(const Runtime& runtime, const conform::Recipe& check, Known known)
    : check_(check),
      known_(known),
      sizes_(check.settings, random_, conform::Scale::kSmall, {}),
      graph_(runtime) {}

std::vector<Output> CaseGraph::Add(const Term& step) {
  if (step.kind != Term::Kind::kCall && step.kind != Term::Kind::kName) {
    Refuse("a step of a script is a call or a name");
  }
  const Output output = AddTerm(step, {}, DType::kNone);
  last_step_ = output.operation();
  return step.kind == Term::Kind::kCall ? last_step_.outputs() : std::vector{output};
}

std::vector<Tensor> CaseGraph::Run(const std::vector<Output>& fetches) {
  return session_.Run(feeds_, fetches, {last_step_});
}

Operation CaseGraph::AddCall(const Term& call) {
  if (!StandardOps().contains(call.text)) Refuse("there is no op " + call.text);
  const Signature& signature = StandardOps().at(call.text).signature;
  if (call.terms.size() != signature.inputs.size()) {
    Refuse(call.text + " takes " + std::to_string(signature.inputs.size()) + " inputs");
  }
  Attrs attrs;
  for (const AttrSpec& spec : signature.attrs) {
    const auto& settings = call.settings.contains(spec.name) ? call.settings : check_.settings;
    if (!settings.contains(spec.name)) continue;
    attrs.emplace(spec.name, MakeAttr(spec, settings.at(spec.name), sizes_));
  }

  OperationBuilder builder = graph_.NewOperation(call.text);
  for (const auto& [name, value] : attrs) builder.Attr(name, value);
  if (call.settings.contains("after")) {
    builder.ControlInput(names_.at(call.settings.at("after")).operation());
  }
  for (size_t i = 0; i < call.terms.size(); ++i) {
    const ArgSpec& arg = signature.inputs[i];
    const Term& given = call.terms[i];
    const bool is_list = given.kind == Term::Kind::kList;
    std::vector<Output> inputs;
    for (const Term& term : is_list ? given.terms : std::vector{given}) {
      inputs.push_back(AddTerm(term, arg, DTypeFor(term, arg, signature, attrs)));
      if (!arg.type_attr.empty()) attrs.emplace(arg.type_attr, inputs.back().dtype());
    }
    if (is_list) {
      builder.InputList(inputs);
    } else {
      builder.Input(inputs[0]);
    }
  }
  return builder.Finish();
}

Output CaseGraph::AddTerm(const Term& term, const ArgSpec& arg, DType dtype) {
  if (!term.dtype.empty()) dtype = conform::DTypeNamed(term.dtype);
  Output output;
  if (term.kind == Term::Kind::kName) {
    if (!names_.contains(term.text)) Refuse(term.text + " has not been named");
    output = names_.at(term.text).operation().output(term.output);
  } else if (term.kind == Term::Kind::kCall) {
    output = AddCall(term).output(term.output);
  } else if (arg.is_ref || arg.dtype == DType::kResource) {
    output = AddVariable(term, dtype, arg.is_ref);
  } else {
    output = AddInput(term, dtype);
  }
  if (!term.binding.empty()) names_[term.binding] = output;
  return output;
}

Output CaseGraph::AddVariable(const Term& term, DType dtype, bool is_ref) {
  const Shape shape = known_ == Known::kAsWritten ? WrittenShape(term) : Shape::Unknown();
  const Output variable =
      graph_.Add(is_ref ? "VariableV2" : "VarHandleOp", {}, {{"dtype", dtype}, {"shape", shape}});
  if (known_ != Known::kAsWritten) {
    const Output value = graph_.Constant(ValueOf(term, dtype));
    session_.Run({}, {}, {graph_.Add(is_ref ? "Assign" : "AssignVariableOp", {variable, value})});
  }
  return variable;
}

Output CaseGraph::AddInput(const Term& term, DType dtype) {
  const auto placeholder = [&](const Shape& shape) -> Output {
    return graph_.Add("Placeholder", {}, {{"dtype", dtype}, {"shape", shape}});
  };
  const bool has_value = term.kind == Term::Kind::kConstant && term.text != "?";
  if (known_ == Known::kAsWritten && !has_value) return placeholder(WrittenShape(term));

  const Tensor value = ValueOf(term, dtype);
  const bool is_fed = term.is_varied || known_ == Known::kRanks || known_ == Known::kNothing;
  if (!is_fed) return graph_.Constant(value);
  if (term.is_varied) varied_.push_back(feeds_.size());
  feeds_.push_back({placeholder(StaticShape(value, known_)), value});
  return feeds_.back().output;
}

Tensor CaseGraph::ValueOf(const Term& term, DType dtype) {
  if (term.kind == Term::Kind::kConstant) return MakeConstant(dtype, term.text, sizes_);
  if (term.kind != Term::Kind::kRandom) Refuse(term.text + " has no place here");
  return MakeRandom(dtype, sizes_.ShapeOf(term.text), term.range, sizes_, random_);
}

Shape CaseGraph::WrittenShape(const Term& term) {
  return term.text == "?" ? Shape::Unknown() : sizes_.ShapeOf(term.text);
}

}  // namespace opdock::testing
