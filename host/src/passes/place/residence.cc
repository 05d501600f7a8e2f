#include "passes/place/residence.h"

#include <charconv>
#include <ranges>

#include "base/errors.h"
#include "memory/tensor_access.h"

namespace opdock::internal {
namespace {

bool HasBit(uint64_t set, size_t bit) { return bit < 64 && (set >> bit & 1U) != 0; }

// Whatever the locale.
char Upper(char letter) { return letter >= 'a' && letter <= 'z' ? letter - 'a' + 'A' : letter; }

// For each flat input or output, the number of its argument.
std::vector<size_t> ArgumentsOf(const Item& item, const std::vector<ArgSpec>& args, size_t count) {
  std::vector<size_t> arguments;
  for (size_t i = 0; arguments.size() < count; ++i) {
    const int size = item.fusion != nullptr ? 1 : ArgumentSize(args[i], item.node->attrs);
    arguments.insert(arguments.end(), size, i);
  }
  return arguments;
}

// A kernel that carries all its inputs, and whose outputs can neither have their types nor hold
// them, shares none.
bool ReadsOnlyShapes(const Item& item, const Residence& residence) {
  const Signature& signature = item.node->op->signature;
  return item.fusion == nullptr && !item.inputs.empty() &&
         std::ranges::none_of(item.outputs, HasPointees) &&
         std::ranges::count(residence.inputs, Memory::kAny) == std::ssize(item.inputs) &&
         std::ranges::all_of(signature.inputs, [&](const ArgSpec& input) {
           return !input.type_attr.empty() &&
                  std::ranges::count(signature.outputs, input.type_attr, &ArgSpec::type_attr) == 0;
         });
}

std::string LabelOf(const Device* device) { return device != nullptr ? device->label() : "CPU"; }

}  // namespace

DeviceWish DeviceWish::Parse(std::string_view text) {
  DeviceWish wish;
  for (const auto piece : std::views::split(text, '/')) {
    std::string part(piece.begin(), piece.end());
    std::ranges::transform(part, part.begin(), Upper);
    if (part.starts_with("DEVICE:")) {
      part.erase(0, part.find(':') + 1);
    } else if (!part.starts_with("CPU:") && !part.starts_with("GPU:")) {
      continue;
    }
    const size_t colon = std::min(part.find(':'), part.size());
    if (part.substr(0, colon) != "*") wish.name = part.substr(0, colon);
    if (colon < part.size())
      std::from_chars(part.data() + colon + 1, part.data() + part.size(), wish.ordinal);
  }
  return wish;
}

bool DeviceWish::Allows(const Device* device) const {
  if (device == nullptr) return !names_accelerator();
  return (name.empty() || std::ranges::equal(name, device->info().name, {}, {}, Upper)) &&
         (ordinal < 0 || ordinal == device->info().ordinal);
}

Device* FindDevice(const Planner& planner, const Plugin& plugin, std::string_view name,
                   const DeviceWish& wish) {
  Device* foreign = nullptr;
  std::map<std::string_view, int> passed;
  for (const std::shared_ptr<Device>& device : planner.generation.devices()) {
    const std::string& kind = device->info().name;
    const auto limit = planner.options.device_counts.find(kind);
    if (limit != planner.options.device_counts.end() && passed[kind]++ >= limit->second) continue;
    if ((!name.empty() && kind != name) || !wish.Allows(device.get())) continue;
    if (device->plugin_name() == plugin.name()) return device.get();
    if (foreign == nullptr && !name.empty()) foreign = device.get();
  }
  return foreign;
}

Residence ResidenceOf(const Item& item, Device* device) {
  const od_kernel& abi = item.kernel->abi;
  const Signature& signature = item.node->op->signature;
  Residence residence{device};
  // A kernel with no arguments, like a variable's own, says the same of the records that it opens.
  residence.carries_records = item.inputs.empty() && abi.carried_inputs != 0;
  const auto memory = [&](uint64_t on_host, size_t argument) {
    return device == nullptr || HasBit(on_host, argument) ? Memory::kHost : Memory::kDevice;
  };
  for (const size_t argument : ArgumentsOf(item, signature.inputs, item.inputs.size())) {
    const bool is_carried = HasBit(abi.carried_inputs, argument);
    residence.carries_records |= is_carried && item.inputs[residence.inputs.size()].is_handle;
    residence.inputs.push_back(is_carried ? Memory::kAny : memory(abi.host_inputs, argument));
    if (item.fusion != nullptr && item.fusion->stays_on_host[argument]) {
      residence.inputs.back() = Memory::kHost;
    }
  }
  for (const size_t argument : ArgumentsOf(item, signature.outputs, item.outputs.size())) {
    residence.outputs.push_back(memory(abi.host_outputs, argument));
  }
  residence.reads_only_shapes = ReadsOnlyShapes(item, residence);
  return residence;
}

std::vector<std::vector<Placement::Input>> DescribeInputs(const WorkGraph& graph) {
  // For each output, its memory; for a handle, that of the variable behind it.
  std::vector<std::vector<const Device*>> homes;
  homes.reserve(graph.items.size());
  for (const Item& item : graph.items) homes.emplace_back(item.outputs.size());
  for (const Item& item : graph.items) {
    for (const Input& input : item.inputs) {
      if (input.is_handle && item.residence.device != nullptr)
        homes[input.source.item][input.source.index] = item.residence.device;
    }
  }
  std::vector<std::vector<Placement::Input>> described(graph.items.size());
  for (size_t i = 0; i < graph.items.size(); ++i) {
    const Item& item = graph.items[i];
    const Residence& residence = item.residence;
    for (size_t k = 0; k < item.inputs.size(); ++k) {
      const Port source = item.inputs[k].source;
      const Device* from = homes[source.item][source.index];
      const Memory wanted = residence.inputs.empty() ? Memory::kAny : residence.inputs[k];
      const Device* to = from;
      if (wanted == Memory::kHost) to = nullptr;
      if (wanted == Memory::kDevice) to = residence.device;
      Placement::Input input{graph.items[source.item].name};
      if (from != to) input.copy = fmt::format("{} to {}", LabelOf(from), LabelOf(to));
      described[i].push_back(std::move(input));
      if (k == 0 && wanted == Memory::kAny && !residence.reads_only_shapes)
        std::ranges::fill(homes[i], from);
    }
    for (size_t k = 0; k < residence.outputs.size(); ++k) {
      if (residence.outputs[k] == Memory::kDevice) homes[i][k] = residence.device;
    }
  }
  return described;
}

}  // namespace opdock::internal
