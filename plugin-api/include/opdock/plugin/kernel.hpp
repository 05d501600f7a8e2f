// Turns a C++ function or class into an od_kernel.
//
// A kernel is a function, or a class with an operator(), that takes `od::Call&` and then as many of
// the node's inputs as it likes, each as od::Tensor or od::In<T>. A class may have a constructor
// from `const od::Node&`, to read attributes or to Decline. Its operator() need not be const:
// calls on one instance never overlap.
#pragma once

#include <opdock/plugin/call.hpp>
#include <opdock/plugin/node.hpp>

#include <utility>

namespace od::detail {

template <class... Inputs>
struct InputList {
  template <class Target>
  static void Invoke(Target& target, Call& call) {
    if (std::cmp_less(call.input_count(), sizeof...(Inputs))) {
      Fail(OD_INTERNAL, "the kernel takes more inputs than its op has");
    }
    [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) {
      target(call, std::remove_cvref_t<Inputs>(call.input(kIndex))...);
    }(std::make_integer_sequence<int, sizeof...(Inputs)>());
  }
};

template <class... Inputs>
InputList<Inputs...> InputsOf(void (*)(Call&, Inputs...));
template <class Class, class... Inputs>
InputList<Inputs...> InputsOf(void (Class::*)(Call&, Inputs...));
template <class Class, class... Inputs>
InputList<Inputs...> InputsOf(void (Class::*)(Call&, Inputs...) const);

template <class Inputs, class Target>
od_status* Compute(Target& target, od_call* raw) noexcept {
  Call call(raw);
  od_status* failure = Guard([&] { Inputs::Invoke(target, call); });
  return failure != nullptr ? failure : call.waiting();
}

template <auto kFunction>
od_kernel FunctionKernel() {
  od_kernel kernel{};
  kernel.struct_size = sizeof kernel;
  kernel.compute = [](void* /*instance*/, od_call* call) {
    return Compute<decltype(InputsOf(kFunction))>(*kFunction, call);
  };
  return kernel;
}

// With `Data`, the class is built from the node and the kernel's `data`, a `const Data*`.
template <class Class, class Data = void>
od_kernel ClassKernel() {
  od_kernel kernel{};
  kernel.struct_size = sizeof kernel;
  kernel.compute = [](void* instance, od_call* call) {
    using Inputs = decltype(InputsOf(&Class::operator()));
    if constexpr (std::is_empty_v<Class> && std::is_default_constructible_v<Class>) {
      Class stateless;
      return Compute<Inputs>(stateless, call);
    } else {
      return Compute<Inputs>(*static_cast<Class*>(instance), call);
    }
  };
  if constexpr (!std::is_empty_v<Class> || !std::is_default_constructible_v<Class>) {
    kernel.create = []([[maybe_unused]] void* data, [[maybe_unused]] const od_node* node,
                       void** out_instance) {
      return Guard([&] {
        if constexpr (!std::is_void_v<Data>) {
          *out_instance = new Class(Node(node), *static_cast<const Data*>(data));
        } else if constexpr (std::is_default_constructible_v<Class>) {
          *out_instance = new Class();
        } else {
          *out_instance = new Class(Node(node));
        }
      });
    };
    kernel.destroy = [](void* instance) { delete static_cast<Class*>(instance); };
  }
  return kernel;
}

}  // namespace od::detail
