// The key under which a plugin stores what it has compiled. It leaves out the names of nodes, so
// that equal layers, and equal models, share an entry.

#include <farmhash.h>

#include "base/errors.h"
#include "memory/tensor_access.h"
#include "passes/compilation.h"

namespace opdock::internal {
namespace {

// Each piece goes in with its length, or as its own fingerprint, so that none can pass for two.
class Hasher {
 public:
  void Add(int64_t number) { text_ += fmt::format("{},", number); }
  void Add(std::string_view word) { text_ += fmt::format("{}:{}", word.size(), word); }

  void Add(const Tensor& tensor) {
    Add(NameOf(tensor.dtype()));
    Add(tensor.shape().ToString());
    if (tensor.dtype() == DType::kString) {
      for (const String& text : tensor.values<String>()) Add(text.view());
    } else if (!HasPointees(tensor.dtype())) {
      AddBytes(tensor.bytes());
    }
  }

  void Add(const ValueInfo& info) {
    Add(NameOf(info.dtype));
    Add(info.shape.ToString());
    Add(info.values ? std::ssize(*info.values) : -1);
    if (info.values) AddBytes(std::as_bytes(std::span(*info.values)));
    Add(info.constant ? "constant" : "varying");
    if (info.constant) Add(info.constant);
  }

  void AddAttr(std::string_view name, const AttrValue& value) {
    Add(name);
    Add(value.ToString());
    AddBytes(std::as_bytes(value.floats()));
    for (const Tensor& tensor : value.tensors()) Add(tensor);
  }

  std::string Digits() const { return DigitsOf(std::as_bytes(std::span(text_))); }

 private:
  static std::string DigitsOf(std::span<const std::byte> bytes) {
    const auto hash =
        util::Fingerprint128(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    return fmt::format("{:016x}{:016x}", util::Uint128High64(hash), util::Uint128Low64(hash));
  }
  void AddBytes(std::span<const std::byte> bytes) { text_ += DigitsOf(bytes); }

  std::string text_;
};

}  // namespace

const std::string& Compilation::Hash() const {
  if (!hash_.empty()) return hash_;
  Hasher hasher;
  hasher.Add(plugin_.build_id());
  for (const auto& [name, value] : plugin_.config().options) hasher.AddAttr(name, value);
  for (const ValueInfo& input : outside_.outputs) hasher.Add(input);
  for (const Entry& entry : entries_) {
    const Node& node = entry.node;
    hasher.Add(node.op_name);
    hasher.Add(node.producer);
    for (const AttrSpec& attr : node.op->signature.attrs)
      hasher.AddAttr(attr.name, node.attrs.at(attr.name));
    for (size_t i = 0; i < entry.inputs.size(); ++i) {
      const auto [source, index] = entry.inputs[i];
      hasher.Add(source);
      hasher.Add(index);
      if (source < 0 && index < 0) hasher.Add(node.inputs[i].info());
    }
  }
  hasher.Add("outputs");
  for (const auto [source, index] : outputs_) {
    hasher.Add(source);
    hasher.Add(index);
  }
  return hash_ = hasher.Digits();
}

void AddCompilationEntries(od_host& host) {
  host.hash_compilation = [](const od_compilation* task, const char** out_digits) {
    return Guard([&] { *out_digits = Compilation::Of(task).Hash().c_str(); });
  };
}

}  // namespace opdock::internal
