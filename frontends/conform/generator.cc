#include "conform/generator.h"

#include <fmt/core.h>
#include <opdock/plugin/narrow.hpp>

#include <utility>

namespace opdock::conform {
namespace {

using Role = Case::Role;
using Source = Case::Source;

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
    for (const Term& term : recipe_.Steps(case_spec_.op)) {
      if (term.kind != Term::Kind::kCall) Refuse("a script holds only calls");
      const Source result = AddCall(term);
      test_.nodes[result.node].is_result = true;
      if (!term.binding.empty()) names_[term.binding] = result;
    }
    return {test_.Pruned(), sizes_.uses_n()};
  }

 private:
  std::string Choose(const std::string& text) {
    const std::vector<std::string> choices = Split(text, '|');
    if (std::ranges::count(choices, case_spec_.op) > 0) return case_spec_.op;  // the op under test
    return choices.empty() ? "" : choices_.Pick(choices);
  }

  std::string ChooseShape(const std::string& text) {
    return text.find('|') == std::string::npos ? text : Choose(text);
  }

  const Signature& SignatureOf(const std::string& op) const {
    const auto found = ops_.find(op);
    if (found == ops_.end()) Refuse("no plugin defines op " + op);
    return found->second.signature;
  }

  Source AddInput(Tensor value, Role role) {
    test_.inputs.push_back({std::move(value), role});
    return {Case::kInput, static_cast<int>(test_.inputs.size()) - 1};
  }

  Tensor Compute(Source source) {
    if (source.node == Case::kInput) return test_.inputs[source.index].value;
    Case part = test_;
    for (Case::Node& node : part.nodes) node.is_result = false;
    part.nodes[source.node].is_result = true;
    part = part.Pruned();
    try {
      const Outcome outcome = Trial(reference_, part).Run(part);
      if (outcome.error) throw Error(*outcome.error);
      return outcome.values.at(source.index);
    } catch (const std::exception& error) {
      throw Error(Code::kUnimplemented, fmt::format("no input can be made: {}", error.what()));
    }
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
      source =
          AddInput(MakeConstant(dtype, Choose(term.text), sizes_), RoleFor(arg, Role::kConstant));
    } else {
      const Shape shape = term.kind == Term::Kind::kLike
                              ? Compute(AddTerm(term.terms[0], {}, dtype)).shape()
                              : sizes_.ShapeOf(ChooseShape(term.text));
      source =
          AddInput(MakeRandom(dtype, shape, term.range, sizes_, values_), RoleFor(arg, Role::kFed));
      test_.inputs.back().stays_finite = term.range == "finite";
    }
    if (!term.binding.empty()) names_[term.binding] = source;
    const bool stays = recipe_.is_script || arg.is_ref || IsHandle(arg.dtype);
    return stays || source.node == Case::kInput ? source : AddInput(Compute(source), Role::kFed);
  }

  // Nothing, for an attribute that is left to its default or to the inputs.
  std::optional<AttrValue> AttrFor(const AttrSpec& spec, const Term& call, bool is_tested) {
    const Types& types = case_spec_.types;
    if (call.settings.contains(spec.name)) {
      return MakeAttr(spec, Choose(call.settings.at(spec.name)), sizes_, types);
    }
    const auto chosen = std::ranges::find(types, spec.name, &Types::value_type::first);
    if (is_tested && chosen != types.end()) return chosen->second;
    if (settings_.contains(spec.name)) return MakeAttr(spec, settings_[spec.name], sizes_, types);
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
    if (is_wanted && !IsHandle(dtype) && !od::IsNarrow(number) && Allows(attr, dtype))
      dtypes.push_back(dtype);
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
