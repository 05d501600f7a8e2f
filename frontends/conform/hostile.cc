// Calls that make no sense. Any answer will do, but for a crash, a hang or a change of state.

#include <cmath>

#include "conform/checks.h"

namespace opdock::conform {
namespace {

// Small, or else so large that no memory is found for it.
int64_t WildInt(Random& random) {
  return random.Pick<int64_t>({0, 0, 1, 2, 3, -1, -2, 9, -9, INT32_MAX, INT32_MIN, int64_t{1} << 32,
                               int64_t{1} << 62, INT64_MAX, INT64_MIN});
}

float WildFloat(Random& random) {
  return random.Pick<float>({0, -1, 1e-30F, 1e30F, -1e30F, HUGE_VALF, std::nanf("")});
}

std::string WildText(Random& random) {
  return random.Pick<std::string>({"", "%s(", "\xff\xfe", "-1"});
}

template <class T, class Make>
std::vector<T> WildList(std::span<const T> given, Random& random, const Make& make) {
  std::vector<T> list(given.begin(), given.end());
  if (list.empty() || random.Below(4) == 0)
    list.resize(random.Below(9), list.empty() ? make(random) : list.back());
  if (!list.empty()) list[random.Below(std::ssize(list))] = make(random);
  return list;
}

Shape WildShape(Random& random) {
  return random.Below(4) == 0 ? Shape::Unknown() : Shape(WildList<int64_t>({}, random, WildInt));
}

void MutateAttr(Case::Node& node, const Signature& signature, Random& random) {
  std::vector<AttrSpec> specs = signature.attrs;
  std::erase_if(specs, [](const AttrSpec& spec) { return spec.kind == AttrKind::kType; });
  if (specs.empty()) return;
  const AttrSpec spec = random.Pick(specs);
  AttrValue& value = node.attrs.emplace(spec.name, spec.default_value.value_or(0)).first->second;
  const auto mutate = [&](auto given, const auto& make) {
    value = spec.is_list ? AttrValue(WildList(given, random, make)) : AttrValue(make(random));
  };
  if (!spec.allowed_strings.empty() && !spec.is_list) {
    value = random.Pick(spec.allowed_strings);
    return;
  }
  switch (spec.kind) {
    case AttrKind::kBool: value = random.Below(2) == 0; return;
    case AttrKind::kInt: return mutate(value.ints(), WildInt);
    case AttrKind::kFloat: return mutate(value.floats(), WildFloat);
    case AttrKind::kString: return mutate(value.strings(), WildText);
    case AttrKind::kShape: return mutate(value.shapes(), WildShape);
    default: return;
  }
}

void MutateElement(Tensor& value, Random& random) {
  if (value.size() == 0) return;
  const int64_t at = random.Below(value.size());
  if (value.dtype() == DType::kInt32) {
    value.mutable_values<int32_t>()[at] =
        static_cast<int32_t>(std::clamp<int64_t>(WildInt(random), INT32_MIN, INT32_MAX));
  } else if (value.dtype() == DType::kInt64) {
    value.mutable_values<int64_t>()[at] = WildInt(random);
  } else if (value.dtype() == DType::kFloat32) {
    value.mutable_values<float>()[at] = WildFloat(random);
  } else if (value.dtype() == DType::kString) {
    std::vector<std::string> texts;
    for (const std::string_view text : value.values<String>()) texts.emplace_back(text);
    texts[at] = random.Below(2) == 0 ? WildText(random) : texts[at].substr(0, texts[at].size() / 2);
    value = Tensor::Strings(value.shape(), texts);
  }
}

// Repeats or cuts its elements.
Tensor Resized(const Tensor& value, const std::vector<int64_t>& dims, Random& random) {
  if (value.dtype() == DType::kString || value.size() == 0)
    return RandomTensor(random, value.dtype(), dims, 1, 3);
  Tensor resized(value.dtype(), dims);
  size_t next = 0;
  for (std::byte& byte : resized.mutable_bytes())
    byte = value.bytes()[next++ % value.bytes().size()];
  return resized;
}

void MutateShape(Tensor& value, Random& random) {
  std::vector<int64_t> dims = value.shape().dims();
  if (std::ranges::any_of(dims, [](int64_t size) { return size > INT16_MAX; })) return;
  if (dims.empty() || random.Below(2) == 0) {
    dims.resize(std::max<int64_t>(0, std::ssize(dims) + random.Pick<int64_t>({-2, -1, 1, 7})), 1);
  } else {
    dims[random.Below(std::ssize(dims))] = random.Below(4);
  }
  value = Resized(value, dims, random);
}

// One size turns to 0 in all inputs, so that they still agree. Another may then be huge for free.
void ZeroOneSize(Case& test, const Shape& model, Random& random) {
  if (model.rank() == 0) return;
  const int64_t emptied = random.Pick(model.dims());
  const int64_t grown = random.Below(2) == 0 ? random.Pick(model.dims()) : -1;
  for (Case::Input& input : test.inputs) {
    std::vector<int64_t> dims = input.value.shape().dims();
    if (std::ranges::count(dims, emptied) == 0) continue;
    std::ranges::replace(dims, emptied, 0);
    if (grown > 0) std::ranges::replace(dims, grown, int64_t{1} << 40);
    input.value = Tensor(input.value.dtype(), dims);
  }
}

void Mutate(Case& test, const Ops& ops, Random& random) {
  const int64_t how = test.inputs.empty() ? 0 : random.Below(6);
  if (how < 2) {
    Case::Node& node = test.nodes[random.Below(std::ssize(test.nodes))];
    return MutateAttr(node, ops.at(node.op).signature, random);
  }
  Tensor& value = test.inputs[random.Below(std::ssize(test.inputs))].value;
  if (how < 4) return MutateElement(value, random);
  if (how == 4) return MutateShape(value, random);
  ZeroOneSize(test, value.shape(), random);
}

}  // namespace

Verdict CheckHostile(Harness& harness, const std::string& op, const Case& test, Random random,
                     const Announce& announce) {
  constexpr int kCalls = 40;
  constexpr std::chrono::milliseconds kTimeout(100);  // for ops that wait
  if (Trial valid(*harness.tested, test); !Declined(valid, op).empty())
    return Verdict::Skipped(Declined(valid, op));
  bool gave_result = false;
  for (int call = 0; call < kCalls; ++call) {
    try {
      Case wild = test;
      wild.hides_shapes = call % 4 != 0;  // the others try the shape functions
      for (int64_t count = 1 + random.Below(3); count > 0; --count)
        Mutate(wild, harness.ops, random);
      announce(wild.ToString());
      Trial trial(*harness.tested, wild, {.timeout = kTimeout});
      const std::optional<Error> error = trial.Run(wild).error;
      gave_result |= !error;
      if (!error || error->code() == Code::kDeadlineExceeded) continue;
      if (const std::string changed = trial.ChangedVariable(wild); !changed.empty()) {
        return Verdict::Failed("it changes " + changed + ", and then fails: " + error->what());
      }
    } catch (const Error&) {
      continue;  // there is no such tensor, or no such graph
    }
  }
  return {gave_result ? Verdict::Kind::kHeld : Verdict::Kind::kRefused};
}

}  // namespace opdock::conform
