// Header-only C++ helpers over <opdock/plugin.h>. A whole plugin:
//
//   template <class T>
//   struct Twice {
//     void operator()(od::Call& call, od::In<T> x) const {
//       od::Out<T> y = call.Output<T>(0, x.dims());
//       for (int64_t i = 0; i < x.size(); ++i) y[i] = 2 * x[i];
//     }
//   };
//
//   void Register(od::Plugin& plugin) {
//     plugin.Op("Twice(x: T) -> (y: T) {T: type}", {.infer = od::SameShape});
//     plugin.Kernel<Twice>("Twice", "T", od::Types<float, double>{});
//   }
//   OD_PLUGIN("twice", "1.0", Register)
//
// Failures are od::Error exceptions, which the helpers turn into statuses at the ABI. A file that
// holds only kernels compiles faster with <opdock/plugin/registration.hpp>.
#pragma once

#include <opdock/plugin/gradient.hpp>
#include <opdock/plugin/inference.hpp>
#include <opdock/plugin/registration.hpp>
#include <opdock/plugin/subgraph.hpp>
