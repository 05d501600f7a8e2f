// The op reference, in Markdown.
#include <fmt/format.h>

#include "escape.h"
#include "generator.h"

namespace opdock::generator {
namespace {

constexpr std::string_view kIntroduction = R"(# Op reference

These are the {} ops of `std-ops`. The build generates this page from their signatures; refresh it
with `cmake --build build --target refresh-op-reference`.

Each entry starts with the call of the op's C++ builder, which [training.md](training.md) explains.
The names in braces are optional. An attribute that the call leaves out is inferred from the inputs.
`N*T` is a list of N tensors of type T, and `ref` marks a reference to a variable.
`opdock plugins` shows which plugins have kernels for an op. Some ops need the plugin
[`cpu-linalg` or `cpu-images`](matrices-and-images.md).

"Kernels" names the default plugins that run an op on the CPU. An entry without it is for an op that
the host runs itself, such as Const or While.

"Has a gradient" marks the ops that can be differentiated. For some of them, such as Floor and
Shape, that gradient is zero. Differentiating through any other op is an error, except that opdock
derives the gradient of a call, such as PartitionedCall or If, from its functions.
)";

std::string Call(const Builder& builder) {
  std::string text = "ops::" + Identifier(builder.op.signature.name) + "(scope";
  for (const ArgSpec& input : builder.op.signature.inputs) text += ", " + Identifier(input.name);
  for (const AttrSpec& attr : builder.required) text += ", " + Identifier(attr.name);
  std::vector<std::string> options;
  options.reserve(builder.optional.size());
  for (const AttrSpec& attr : builder.optional) options.push_back("." + Identifier(attr.name));
  if (!options.empty()) text += fmt::format(", {{{}}}", fmt::join(options, ", "));
  return text + ")";
}

std::string Describe(const ArgSpec& arg) {
  const std::string type = arg.dtype == DType::kNone ? arg.type_attr + arg.type_list_attr
                                                     : std::string(NameOf(arg.dtype));
  return fmt::format("`{}: {}{}{}{}`", arg.name, arg.is_ref ? "ref " : "", arg.count_attr,
                     arg.count_attr.empty() ? "" : "*", type);
}

std::string Describe(const AttrSpec& attr) {
  std::string text(NameOf(attr.kind));
  if (attr.is_list) text = "list(" + text + ")";
  if (!attr.allowed_types.empty()) text += " in " + AttrValue(attr.allowed_types).ToString();
  if (!attr.allowed_strings.empty()) text += " in " + AttrValue(attr.allowed_strings).ToString();
  if (attr.minimum) text += fmt::format(" >= {}", *attr.minimum);
  if (attr.default_value) text += " = " + attr.default_value->ToString();
  return "`" + attr.name + ": " + Escape(text, "`") + "`";
}

template <class Spec>
std::string Item(std::string_view title, const std::vector<Spec>& specs) {
  std::vector<std::string> texts;
  texts.reserve(specs.size());
  for (const Spec& spec : specs) texts.push_back(Describe(spec));
  return texts.empty() ? "" : fmt::format("- {}: {}\n", title, fmt::join(texts, ", "));
}

// A summary may not start a heading, a tag, a link or code.
std::string Paragraph(std::string_view summary) {
  const std::string line = Escape(summary);
  std::string text;
  for (size_t i = 0; i < line.size(); ++i) {
    const std::string_view rest = std::string_view(line).substr(i);
    if (rest.find_first_of("#`~") == 0 || rest.starts_with("](") || rest.starts_with("]:") ||
        (rest[0] == '<' && !rest.starts_with("< ") && !rest.starts_with("<= ")))
      text += '\\';
    text += rest[0];
  }
  return text;
}

std::string Kernels(const std::string& op, const std::vector<PluginInfo>& plugins) {
  std::vector<std::string> names;
  for (const PluginInfo& plugin : plugins) {
    if (std::ranges::binary_search(plugin.kernel_ops, op)) names.push_back("`" + plugin.name + "`");
  }
  return names.empty() ? "" : fmt::format("- Kernels: {}\n", fmt::join(names, ", "));
}

std::string Entry(const Builder& builder, const std::vector<PluginInfo>& plugins) {
  const OpInfo& op = builder.op;
  std::string text = "\n## " + op.signature.name + "\n\n";
  if (!op.summary.empty()) text += Paragraph(op.summary) + "\n\n";
  text += "    " + Call(builder) + "\n\n" + Item("Inputs", op.signature.inputs) +
          Item("Outputs", op.signature.outputs) + Item("Attributes", op.signature.attrs);
  text += Kernels(op.signature.name, plugins);
  if (op.has_gradient) text += "- Has a gradient\n";
  if (op.is_stateful) text += "- Stateful\n";
  return text;
}

}  // namespace

std::string Reference(const std::vector<Builder>& builders,
                      const std::vector<PluginInfo>& plugins) {
  std::string text = fmt::format(kIntroduction, builders.size());
  for (const Builder& builder : builders) text += Entry(builder, plugins);
  return text;
}

}  // namespace opdock::generator
