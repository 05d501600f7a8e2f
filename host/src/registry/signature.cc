#include <opdock/signature.h>

#include <charconv>
#include <locale>
#include <set>
#include <utility>

#include "base/errors.h"

namespace opdock {
namespace {

using internal::Join;
using internal::Require;

DType FindDType(std::string_view name) {
  for (od_dtype dtype = OD_FLOAT32; od::IsDType(dtype); ++dtype) {
    if (od::NameOf(dtype) == name) return static_cast<DType>(dtype);
  }
  return DType::kNone;
}

// Appends the members of a named set, and returns whether there is one of that name.
bool AppendSet(std::string_view name, std::vector<DType>& types) {
  using enum DType;
  const size_t before = types.size();
  const bool numeric = name == "numeric";
  const bool real = numeric || name == "real";
  const auto add = [&](bool wanted, std::initializer_list<DType> members) {
    for (const DType member : members) {
      if (wanted) types.push_back(member);
    }
  };
  add(real || name == "floats", {kFloat32, kFloat64, kFloat16, kBFloat16});
  add(real || name == "signed", {kInt8, kInt16, kInt32, kInt64});
  add(real || name == "unsigned", {kUInt8, kUInt16, kUInt32, kUInt64});
  add(numeric || name == "complex", {kComplex64, kComplex128});
  add(numeric || name == "quantized", {kQInt8, kQUInt8, kQInt16, kQUInt16, kQInt32});
  return types.size() > before;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text), rest_(text) {}

  Signature Parse() {
    Signature signature;
    signature.name = Word();
    Sequence("(", ",", ")", [&] { signature.inputs.push_back(Arg()); });
    Expect("->");
    Sequence("(", ",", ")", [&] { signature.outputs.push_back(Arg()); });
    if (Peek("{")) Sequence("{", ";", "}", [&] { signature.attrs.push_back(Attr()); });
    SkipSpace();
    if (!rest_.empty()) Expected("the end");
    return signature;
  }

 private:
  [[noreturn]] void Expected(std::string_view what) const {
    internal::Fail(Code::kInvalidArgument, "expected {} at column {} of the signature \"{}\"", what,
                   text_.size() - rest_.size() + 1, text_);
  }
  void SkipSpace() { rest_.remove_prefix(std::min(rest_.size(), rest_.find_first_not_of(" \n"))); }
  bool Peek(std::string_view token) {
    SkipSpace();
    return rest_.starts_with(token);
  }
  bool Accept(std::string_view token) {
    if (!Peek(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }
  void Expect(std::string_view token) {
    if (!Accept(token)) Expected(fmt::format("'{}'", token));
  }
  template <class Item>
  void Sequence(const char* open, const char* separator, const char* close, const Item& item) {
    Expect(open);
    if (Accept(close)) return;
    do {
      item();
    } while (Accept(separator));
    Expect(close);
  }

  std::string Word() {
    SkipSpace();
    static const auto& kLetters = std::use_facet<std::ctype<char>>(std::locale::classic());
    const auto* end = std::ranges::find_if(rest_, [](char letter) {
      return !kLetters.is(std::ctype_base::alnum, letter) && letter != '_';
    });
    std::string word(rest_.begin(), end);
    if (word.empty()) Expected("a name");
    rest_.remove_prefix(word.size());
    return word;
  }
  template <class T>
  T Number() {
    SkipSpace();
    T value{};
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc()) Expected("a number");
    rest_.remove_prefix(end - rest_.data());
    return value;
  }
  bool Bool() {
    if (Accept("true")) return true;
    Expect("false");
    return false;
  }
  std::string Quoted() {
    Expect("'");
    std::string text(rest_.substr(0, rest_.find('\'')));
    rest_.remove_prefix(text.size());
    Expect("'");
    return text;
  }
  DType Type() {
    const DType dtype = FindDType(Word());
    if (dtype == DType::kNone) Expected("a dtype");
    return dtype;
  }
  Shape ShapeValue() {
    if (Accept("?")) return Shape::Unknown();
    std::vector<int64_t> dims;
    Sequence("[", ",", "]", [&] { dims.push_back(Accept("?") ? -1 : Number<int64_t>()); });
    return dims;
  }

  ArgSpec Arg() {
    ArgSpec arg{.name = Word()};
    Expect(":");
    arg.is_ref = Accept("ref ");
    std::string type = Word();
    if (Accept("*")) arg.count_attr = std::exchange(type, Word());
    arg.dtype = FindDType(type);
    if (arg.dtype == DType::kNone) arg.type_attr = type;
    return arg;
  }

  AttrSpec Attr() {
    AttrSpec attr{.name = Word()};
    Expect(":");
    attr.is_list = Accept("list(");
    attr.kind = Kind();
    if (attr.is_list) Expect(")");
    if (Accept("in")) Sequence("[", ",", "]", [&] { Allow(attr); });
    if (Accept(">=")) attr.minimum = Number<int64_t>();
    if (Accept("=")) attr.default_value = Default(attr);
    return attr;
  }
  AttrKind Kind() {
    const std::string name = Word();
    for (od_attr_kind kind = OD_ATTR_INT; kind <= OD_ATTR_FUNC; ++kind) {
      if (NameOf(static_cast<AttrKind>(kind)) == name) return static_cast<AttrKind>(kind);
    }
    Expected("a kind of attribute");
  }
  void Allow(AttrSpec& attr) {
    if (attr.kind == AttrKind::kString) return attr.allowed_strings.push_back(Quoted());
    const std::string name = Word();
    if (AppendSet(name, attr.allowed_types)) return;
    if (FindDType(name) == DType::kNone) Expected("a dtype or a set of them");
    attr.allowed_types.push_back(FindDType(name));
  }
  template <class T>
  AttrValue Values(bool is_list, T (Parser::*one)()) {
    if (!is_list) return (this->*one)();
    std::vector<T> values;
    Sequence("[", ",", "]", [&] { values.push_back((this->*one)()); });
    return values;
  }
  FunctionRef Function() { return {Word(), {}}; }
  AttrValue Default(const AttrSpec& attr) {
    switch (attr.kind) {
      case AttrKind::kInt: return Values(attr.is_list, &Parser::Number<int64_t>);
      case AttrKind::kFloat: return Values(attr.is_list, &Parser::Number<float>);
      case AttrKind::kBool: return Values(attr.is_list, &Parser::Bool);
      case AttrKind::kString: return Values(attr.is_list, &Parser::Quoted);
      case AttrKind::kType: return Values(attr.is_list, &Parser::Type);
      case AttrKind::kShape: return Values(attr.is_list, &Parser::ShapeValue);
      case AttrKind::kFunction: return Values(attr.is_list, &Parser::Function);
      default: Expected("no default for a tensor");
    }
  }

  std::string_view text_;
  std::string_view rest_;
};

// Ties an argument to the attributes that it names.
void Resolve(const Signature& signature, ArgSpec& arg) {
  if (!arg.count_attr.empty()) {
    const AttrSpec* count = signature.FindAttr(arg.count_attr);
    Require(count != nullptr && count->kind == AttrKind::kInt && !count->is_list,
            "argument '{}' of op {} needs an int attribute '{}'", arg.name, signature.name,
            arg.count_attr);
  }
  if (arg.type_attr.empty()) return;
  const AttrSpec* type = signature.FindAttr(arg.type_attr);
  Require(type != nullptr && type->kind == AttrKind::kType && !(type->is_list && arg.is_list()),
          "argument '{}' of op {} has type '{}', which is neither a dtype nor a type attribute",
          arg.name, signature.name, arg.type_attr);
  if (type->is_list) std::swap(arg.type_attr, arg.type_list_attr);
}

std::string Describe(const std::vector<ArgSpec>& args) {
  std::vector<std::string> parts;
  parts.reserve(args.size());
  for (const ArgSpec& arg : args) {
    parts.push_back(fmt::format(
        "{}: {}{}{}", arg.name, arg.is_ref ? "ref " : "",
        arg.count_attr.empty() ? "" : arg.count_attr + "*",
        arg.dtype != DType::kNone ? NameOf(arg.dtype) : arg.type_attr + arg.type_list_attr));
  }
  return "(" + Join(parts) + ")";
}

std::string Describe(const AttrSpec& attr) {
  std::string text = attr.is_list ? fmt::format("{}: list({})", attr.name, NameOf(attr.kind))
                                  : fmt::format("{}: {}", attr.name, NameOf(attr.kind));
  if (!attr.allowed_types.empty()) text += " in " + AttrValue(attr.allowed_types).ToString();
  if (!attr.allowed_strings.empty()) text += " in " + AttrValue(attr.allowed_strings).ToString();
  if (attr.minimum) text += fmt::format(" >= {}", *attr.minimum);
  if (attr.default_value) text += " = " + attr.default_value->ToString();
  return text;
}

}  // namespace

Signature Signature::Parse(std::string_view text) {
  Signature signature = Parser(text).Parse();
  std::set<std::string_view> names;
  for (const AttrSpec& attr : signature.attrs) {
    Require(names.insert(attr.name).second, "op {} has two attributes named '{}'", signature.name,
            attr.name);
  }
  for (ArgSpec& arg : signature.inputs) Resolve(signature, arg);
  for (ArgSpec& arg : signature.outputs) Resolve(signature, arg);
  return signature;
}

const AttrSpec* Signature::FindAttr(std::string_view attr_name) const {
  const auto found = std::ranges::find(attrs, attr_name, &AttrSpec::name);
  return found != attrs.end() ? &*found : nullptr;
}

std::string Signature::ToString() const {
  std::vector<std::string> parts;
  parts.reserve(attrs.size());
  for (const AttrSpec& attr : attrs) parts.push_back(Describe(attr));
  const std::string call = name + Describe(inputs) + " -> " + Describe(outputs);
  return parts.empty() ? call : call + " {" + Join(parts, "; ") + "}";
}

}  // namespace opdock
