#include "fusion/chain_kernel.h"

#include <opdock/plugin/broadcast.hpp>

namespace gpu {
namespace {

// A claim that fails like this declines, and its nodes then run one by one.
void RequireFit(bool fits) { od::Require(fits, "the shapes do not suit one formula"); }

od::Tensor ValueOf(const od::Call& call, int handle) {
  const std::optional<od::Tensor> value = call.Handle(handle).Find(0);
  if (!value || value->dtype() != OD_FLOAT32) od::Decline("a variable holds no floats");
  return *value;
}

od::DimVector Resolve(const od::Call& call, const ShapeRule& rule,
                      std::span<const od::DimVector> earlier) {
  if (rule.kind == ShapeRule::kScalar) return {};
  if (rule.kind == ShapeRule::kInput) return call.input(rule.input).dims();
  if (rule.kind == ShapeRule::kVariable) return ValueOf(call, rule.input).dims();
  od::DimVector dims = earlier[rule.operands[0]];
  if (rule.kind == ShapeRule::kBroadcastTo) {
    od::DimVector target = ShapeArgument(call.input(rule.input), "shape");
    RequireFit(BroadcastsTo(dims, target));
    return target;
  }
  if (rule.kind == ShapeRule::kSelect && dims.empty()) dims = earlier[rule.operands[1]];
  if (rule.kind == ShapeRule::kBias) RequireFit(dims.size() >= 2);
  if (rule.kind == ShapeRule::kBatchNorm) RequireFit(dims.size() == 4 || dims.size() == 5);
  const bool has_vectors = rule.kind == ShapeRule::kBias || rule.kind == ShapeRule::kBatchNorm;
  for (const size_t operand : std::span(rule.operands).subspan(1)) {
    if (rule.kind == ShapeRule::kBroadcast) {
      dims = od::BroadcastDims(dims, earlier[operand]);
    } else {
      RequireFit(
          od::SameDims(earlier[operand], has_vectors ? od::Dims(dims).last(1) : od::Dims(dims)));
    }
  }
  return dims;
}

}  // namespace

void ChainKernel::operator()(od::Call& call) const {
  std::vector<od::Record> records;
  for (const size_t variable : variables) {
    const od::Record record = call.Handle(rules[variable].input);
    if (std::ranges::count(records, record.raw(), &od::Record::raw) > 0)
      od::Decline("two handles name one variable");
    records.push_back(record);
  }
  if (!records.empty()) call.Lock(records, od::Access::kWrite);

  std::vector<od::DimVector> shapes;
  shapes.reserve(rules.size());
  for (const ShapeRule& rule : rules) shapes.push_back(Resolve(call, rule, shapes));
  const od::Dims dims = shapes[outputs.empty() ? variables[0] : outputs[0]];
  for (const std::vector<size_t>* results : {&outputs, &variables}) {
    for (const size_t result : *results) RequireFit(od::SameDims(shapes[result], dims));
  }
  for (const size_t input : inputs) RequireFit(BroadcastsTo(shapes[input], dims));
  if (dims.size() > kMaxWalkRank) od::Decline("the tensors have too many axes");

  uint64_t reusable = 0;
  for (const size_t input : inputs) {
    if (rules[input].kind == ShapeRule::kInput) reusable |= od::Reuse(rules[input].input);
  }
  std::vector<Array> results;
  results.reserve(outputs.size());
  for (int i = 0; i < std::ssize(outputs); ++i)
    results.push_back(ArrayOf(call.Output(i, dims, reusable)));
  for (const od::Record& record : records) results.push_back(ArrayOf(record.Write()));
  std::vector<Operand> operands;
  for (const size_t input : inputs) {
    const ShapeRule& rule = rules[input];
    operands.emplace_back(rule.kind == ShapeRule::kInput ? call.input(rule.input)
                                                         : ValueOf(call, rule.input));
  }
  Evaluate(call, program, operands, results, dims, !records.empty());
}

}  // namespace gpu
