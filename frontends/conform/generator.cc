#include "conform/generator.h"

#include <fmt/core.h>

#include <numeric>
#include <utility>

namespace opdock::conform {
namespace {

using Role = Case::Role;
using Source = Case::Source;

[[noreturn]] void Refuse(const std::string& why) { throw Error(Code::kInvalidArgument, why); }

DType FindDType(std::string_view name) {
  for (od_dtype dtype = OD_FLOAT32; od::IsDType(dtype); ++dtype) {
    if (od::NameOf(dtype) == name) return DType{dtype};
  }
  return DType::kNone;
}

DType DTypeNamed(const std::string& name) {
  if (FindDType(name) == DType::kNone) Refuse("'" + name + "' is no dtype");
  return FindDType(name);
}

bool Allows(const AttrSpec& attr, DType dtype) {
  return attr.allowed_types.empty() || std::ranges::count(attr.allowed_types, dtype) > 0;
}

std::string Unquoted(const std::string& text) {
  if (!text.starts_with('\'')) return text;
  std::string bytes = text.substr(1, text.size() - 2);
  for (size_t at = 0; (at = bytes.find("\\x", at)) != std::string::npos; ++at) {
    bytes.replace(at, 4, 1,
                  static_cast<char>(std::strtol(bytes.substr(at + 2, 2).c_str(), nullptr, 16)));
  }
  return bytes;
}

std::vector<std::string> Members(const std::string& list) {
  if (!list.starts_with('{') || !list.ends_with('}')) Refuse("'" + list + "' is no {list}");
  return Split(std::string_view(list).substr(1, list.size() - 2), ',');
}

Role RoleFor(const ArgSpec& arg, Role otherwise) {
  if (arg.is_ref) return Role::kRefVariable;
  return arg.dtype == DType::kResource ? Role::kResourceVariable : otherwise;
}

class Generator {
 public:
  Generator(const CaseSpec& spec, const Ops& ops, const Runtime& reference)
      : case_spec_(spec),
        recipe_(*spec.recipe),
        ops_(ops),
        reference_(reference),
        choices_(spec.seed, spec.name),
        values_(spec.seed + spec.variant + 1, spec.name),
        sizes_(recipe_.settings, choices_, spec.scale, spec.n),
        main_type_(spec.types.empty() ? DType::kFloat32 : spec.types[0].second) {
    // Drawn once, so that all ops of the line agree.
    for (const auto& [name, value] : recipe_.settings) settings_[name] = Choose(value);
  }

  GeneratedCase Generate() {
    const Term whole{.kind = Term::Kind::kCall, .text = case_spec_.op, .terms = recipe_.terms};
    for (const Term& term : recipe_.is_script ? recipe_.terms : std::vector{whole}) {
      if (term.kind != Term::Kind::kCall) Refuse("a script holds only calls");
      const Source result = AddCall(term);
      test_.nodes[result.node].is_result = true;
      if (!term.binding.empty()) names_[term.binding] = result;
    }
    return {Pruned(), sizes_.uses_n()};
  }

 private:
  std::string Choose(const std::string& text) {
    const std::vector<std::string> choices = Split(text, '|');
    if (std::ranges::count(choices, case_spec_.op) > 0) return case_spec_.op;  // the op under test
    return choices.empty() ? "" : choices_.Pick(choices);
  }

  const Signature& SignatureOf(const std::string& op) const {
    const auto found = ops_.find(op);
    if (found == ops_.end()) Refuse("no plugin defines op " + op);
    return found->second.signature;
  }

  // The results, and what they need.
  Case Pruned() const {
    Case pruned;
    std::map<std::pair<int, int>, int> numbers;
    const auto copy = [&](const auto& self, Source source) -> Source {
      const bool is_input = source.node == Case::kInput;
      const std::pair key(source.node, is_input ? source.index : 0);
      if (!numbers.contains(key) && is_input) {
        numbers[key] = static_cast<int>(pruned.inputs.size());
        pruned.inputs.push_back(test_.inputs[source.index]);
      } else if (!numbers.contains(key)) {
        Case::Node node = test_.nodes[source.node];
        for (Source& earlier : node.sources) earlier = self(self, earlier);
        numbers[key] = static_cast<int>(pruned.nodes.size());
        pruned.nodes.push_back(std::move(node));
      }
      return is_input ? Source{Case::kInput, numbers[key]} : Source{numbers[key], source.index};
    };
    for (int i = 0; i < std::ssize(test_.nodes); ++i) {
      if (test_.nodes[i].is_result) copy(copy, {i, 0});
    }
    return pruned;
  }

  Source AddInput(Tensor value, Role role) {
    test_.inputs.push_back({std::move(value), role});
    return {Case::kInput, static_cast<int>(test_.inputs.size()) - 1};
  }

  Tensor Compute(Source source) {
    if (source.node == Case::kInput) return test_.inputs[source.index].value;
    test_.nodes[source.node].is_result = true;
    const Case part = Pruned();
    test_.nodes[source.node].is_result = false;
    try {
      const Outcome outcome = Trial(reference_, part).Run(part);
      if (outcome.error) throw Error(*outcome.error);
      return outcome.values.at(source.index);
    } catch (const std::exception& error) {
      throw Error(Code::kUnimplemented, fmt::format("no input can be made: {}", error.what()));
    }
  }

  Tensor MakeRandom(DType dtype, const Shape& shape, const std::string& range) {
    if (range.empty() || range == "finite") return RandomTensor(values_, dtype, shape);
    const std::vector<std::string> bounds = Split(range, ':');
    if (bounds.size() != 2) Refuse("'" + range + "' is no range");
    const double high = sizes_.Evaluate(bounds[1]);
    if (bounds[0] == "distinct") {
      const int64_t count = RandomTensor(values_, DType::kBool, shape).size();
      if (high < count || high > 1e8) Refuse("~" + range + " does not suit " + shape.ToString());
      std::vector<double> numbers(static_cast<size_t>(high));
      std::iota(numbers.begin(), numbers.end(), 0);
      for (int64_t i = 0; i < count; ++i) {
        std::swap(numbers[i], numbers[i + values_.Below(std::ssize(numbers) - i)]);
      }
      numbers.resize(count);
      return FromNumbers(dtype, shape, numbers);
    }
    if (bounds[0] != "sorted") {
      return RandomTensor(values_, dtype, shape, sizes_.Evaluate(bounds[0]), high);
    }
    std::vector<double> numbers = ToNumbers(RandomTensor(values_, dtype, shape, 0, high));
    std::ranges::sort(numbers);
    return FromNumbers(dtype, shape, numbers);
  }

  Tensor MakeConstant(DType dtype, const std::string& text) {
    std::vector<int64_t> dims;
    std::vector<std::string> elements = {text};
    while (!elements.empty() && elements[0].starts_with('{')) {
      dims.push_back(std::ssize(Members(elements[0])));
      for (const std::string& list : std::exchange(elements, {})) {
        std::ranges::move(Members(list), std::back_inserter(elements));
      }
    }
    if (dtype == DType::kString) {
      std::ranges::transform(elements, elements.begin(), Unquoted);
      return Tensor::Strings(dims, elements);
    }
    std::vector<double> numbers;
    for (const std::string& element : elements) {
      numbers.push_back(sizes_.Evaluate(element));
      if (IsComplex(dtype)) numbers.push_back(0);
    }
    return FromNumbers(dtype, dims, numbers);
  }

  Source AddTerm(const Term& term, const ArgSpec& arg, DType dtype) {
    if (!term.dtype.empty()) dtype = DTypeNamed(term.dtype);
    if (dtype == DType::kResource) dtype = main_type_;
    Source source;
    if (term.kind == Term::Kind::kName) {
      if (!names_.contains(term.text)) Refuse(term.text + " has not been named");
      source = names_[term.text];
      if (source.node != Case::kInput) source.index = term.output;
    } else if (term.kind == Term::Kind::kCall) {
      source = AddCall(term);
    } else if (term.kind == Term::Kind::kList) {
      Refuse("input '" + arg.name + "' is no list");
    } else if (dtype == DType::kVariant) {
      throw Error(Code::kUnimplemented, "input '" + arg.name + "' needs a recipe that names an op");
    } else if (term.kind == Term::Kind::kConstant) {
      source = AddInput(MakeConstant(dtype, Choose(term.text)), RoleFor(arg, Role::kConstant));
    } else {
      const Shape shape = term.kind == Term::Kind::kLike
                              ? Compute(AddTerm(term.terms[0], {}, dtype)).shape()
                              : sizes_.ShapeOf(term.text);
      source = AddInput(MakeRandom(dtype, shape, term.range), RoleFor(arg, Role::kFed));
      test_.inputs.back().stays_finite = term.range == "finite";
    }
    if (!term.binding.empty()) names_[term.binding] = source;
    const bool stays = recipe_.is_script || arg.is_ref || IsHandle(arg.dtype);
    return stays || source.node == Case::kInput ? source : AddInput(Compute(source), Role::kFed);
  }

  AttrValue ParseAttr(const AttrSpec& spec, const std::string& text) {
    const auto each = [&](const auto& parse) -> AttrValue {
      if (!spec.is_list) return parse(text);
      std::vector<decltype(parse(text))> values;
      for (const std::string& member : Members(text)) values.push_back(parse(member));
      return values;
    };
    using Text = const std::string&;
    switch (spec.kind) {
      case AttrKind::kInt: return each([&](Text one) { return sizes_.Integer(one); });
      case AttrKind::kFloat: return each([&](Text one) -> float { return sizes_.Evaluate(one); });
      case AttrKind::kBool: return each([&](Text one) { return sizes_.Evaluate(one) != 0; });
      case AttrKind::kString: return each(Unquoted);
      case AttrKind::kType:
        return each([&](Text one) {
          const auto tied = std::ranges::find(case_spec_.types, one, &Types::value_type::first);
          return tied != case_spec_.types.end() ? tied->second : DTypeNamed(one);
        });
      case AttrKind::kShape:
        return each([&](Text one) {
          std::vector<int64_t> dims;
          if (one == "?") return Shape::Unknown();
          for (Text size : Members(one)) dims.push_back(sizes_.Integer(size));
          return Shape(dims);
        });
      default: Refuse("attribute '" + spec.name + "' is of a kind that a recipe cannot set");
    }
  }

  // Nothing, for an attribute that is left to its default or to the inputs.
  std::optional<AttrValue> AttrFor(const AttrSpec& spec, const Term& call, bool is_tested) {
    if (call.settings.contains(spec.name)) {
      return ParseAttr(spec, Choose(call.settings.at(spec.name)));
    }
    const auto chosen = std::ranges::find(case_spec_.types, spec.name, &Types::value_type::first);
    if (is_tested && chosen != case_spec_.types.end()) return chosen->second;
    if (settings_.contains(spec.name)) return ParseAttr(spec, settings_[spec.name]);
    if (spec.is_list) return {};
    if (spec.kind == AttrKind::kBool) return choices_.Below(2) == 1;
    if (spec.kind == AttrKind::kType && Allows(spec, DType::kFloat32) && Allows(spec, main_type_)) {
      return main_type_;
    }
    if (spec.default_value) return {};
    switch (spec.kind) {
      case AttrKind::kType: return spec.allowed_types.at(0);
      case AttrKind::kInt: return std::max<int64_t>(spec.minimum.value_or(0), 2);
      case AttrKind::kFloat: return 0.5F;
      case AttrKind::kString: return spec.allowed_strings.empty() ? "a" : spec.allowed_strings[0];
      default: return {};
    }
  }

  void AddArgument(Case::Node& node, const ArgSpec& arg, const Term& given) {
    const bool is_list = arg.is_list() && given.kind == Term::Kind::kList;
    const std::vector<Term> terms = is_list ? given.terms : std::vector{given};
    std::vector<DType> dtypes;
    for (const Term& term : terms) {
      DType dtype = arg.type_list_attr.empty() ? arg.dtype : main_type_;
      if (const auto attr = node.attrs.find(arg.type_attr); attr != node.attrs.end()) {
        dtype = attr->second.types()[0];
      } else if (!arg.type_attr.empty()) {
        dtype = SignatureOf(node.op).FindAttr(arg.type_attr)->default_value->types()[0];
      }
      const Source source = node.sources.emplace_back(AddTerm(term, arg, dtype));
      if (source.node == Case::kInput) dtype = test_.inputs[source.index].value.dtype();
      dtypes.push_back(dtype);
    }
    if (!arg.count_attr.empty()) node.attrs.insert_or_assign(arg.count_attr, std::ssize(terms));
    if (!arg.type_list_attr.empty()) node.attrs.insert_or_assign(arg.type_list_attr, dtypes);
  }

  Source AddCall(const Term& call) {
    Case::Node node{.op = Choose(call.text)};
    const Signature& signature = SignatureOf(node.op);
    if (call.terms.size() != signature.inputs.size()) {
      Refuse(fmt::format("{} takes {} inputs, not {}", node.op, signature.inputs.size(),
                         call.terms.size()));
    }
    for (const AttrSpec& spec : signature.attrs) {
      if (const std::optional<AttrValue> value = AttrFor(spec, call, node.op == case_spec_.op)) {
        node.attrs.emplace(spec.name, *value);
      }
    }
    for (size_t i = 0; i < call.terms.size(); ++i) {
      AddArgument(node, signature.inputs[i], call.terms[i]);
    }
    test_.nodes.push_back(std::move(node));
    return {static_cast<int>(test_.nodes.size()) - 1, call.output};
  }

  const CaseSpec& case_spec_;
  const Recipe& recipe_;
  const Ops& ops_;
  const Runtime& reference_;
  Random choices_;
  Random values_;
  Sizes sizes_;
  DType main_type_;
  Settings settings_;
  std::map<std::string, Source> names_;
  Case test_;
};

std::vector<DType> Candidates(const AttrSpec& attr, const Recipe& recipe) {
  const auto setting = recipe.settings.find(attr.name);
  std::vector<DType> dtypes;
  for (od_dtype number = OD_FLOAT32; od::IsDType(number); ++number) {
    const DType dtype{number};
    const bool is_wanted = setting == recipe.settings.end() ||
                           std::ranges::count(Split(setting->second, '|'), NameOf(dtype)) > 0;
    if (is_wanted && !IsHandle(dtype) && Allows(attr, dtype)) dtypes.push_back(dtype);
  }
  return dtypes;
}

}  // namespace

std::vector<Types> TypeChoices(const Signature& signature, const Recipe& recipe) {
  constexpr size_t kMostChoices = 4096;
  std::vector<AttrSpec> attrs;
  for (const bool takes_floats : {true, false}) {
    std::ranges::copy_if(signature.attrs, std::back_inserter(attrs), [&](const AttrSpec& attr) {
      return attr.kind == AttrKind::kType && !attr.is_list && !Candidates(attr, recipe).empty() &&
             Allows(attr, DType::kFloat32) == takes_floats;
    });
  }
  std::vector<Types> choices(1);
  for (const AttrSpec& attr : attrs) {
    std::vector<DType> dtypes = Candidates(attr, recipe);
    if (choices.size() * dtypes.size() > kMostChoices) dtypes.resize(1);
    for (const Types& shorter : std::exchange(choices, {})) {
      for (const DType dtype : dtypes) choices.emplace_back(shorter).emplace_back(attr.name, dtype);
    }
  }
  return choices;
}

GeneratedCase Generate(const CaseSpec& spec, const Ops& ops, const Runtime& reference) try {
  return Generator(spec, ops, reference).Generate();
} catch (const Error& error) {
  if (error.code() != Code::kInvalidArgument) throw;
  throw BadRecipe(fmt::format("{}: {}", spec.recipe->origin, error.what()));
}

}  // namespace opdock::conform
