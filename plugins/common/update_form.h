// The inputs of an optimizer op, and the checks that every backend makes of them.
#pragma once

#include <opdock/plugin/registration.hpp>

#include "common/update_loop.h"

namespace update {

// The dense or the sparse form of a rule, with what each input is.
struct Form {
  Form(const Family& rule, bool sparse)
      : family(rule),
        is_sparse(sparse),
        states(static_cast<int>(CountWords(rule.state))),
        checks_ranges((rule.traits & (sparse ? kSparseChecksRanges : kDenseChecksRanges)) != 0) {
    for (std::string_view list : {rule.state, rule.inputs}) {
      while (!list.empty()) {
        const std::string_view name = list.substr(0, list.find(' '));
        list.remove_prefix(std::min(name.size() + 1, list.size()));
        const auto input = static_cast<int>(names.size());
        if (name == "grad" || name == "delta") {
          gradient = input;
        } else if (input >= states && name != "indices") {
          scalars.push_back(input);
        }
        if (sparse || name != "indices") names.push_back(name);
      }
    }
  }

  // The rule's option, as a node sets it. This declines a node whose inputs are not the form's.
  bool OptionOf(const od::Node& node) const {
    if (std::cmp_not_equal(names.size(), node.input_count())) od::Decline("unknown signature");
    return family.option != nullptr && node.Bool(family.option);
  }

  // The checked value of an input among `scalars`, which must be in the host's memory.
  std::complex<double> ReadScalar(const od::Call& call, int input, bool option) const {
    call.input(input).RequireRank(0, names[input]);
    const std::complex<double> value = Widen(call.input(input));
    if (checks_ranges) CheckRange(names[input], value.real(), option);
    return value;
  }

  // Fails unless `grad` has one row of a variable of shape `var` for each index.
  void CheckRows(od::Dims var, od::Tensor grad, od::Tensor indices) const {
    od::Require(!var.empty(), "var is a scalar, which has no rows to update");
    indices.RequireRank(1, "indices");
    const od::Dims row = var.subspan(1);
    od::Require(grad.rank() > 0 && grad.dim(0) == indices.size() &&
                    od::SameDims(grad.dims().subspan(1), row),
                "grad must hold a row of shape ", row, " for each of the ", indices.size(),
                " indices, but has shape ", grad.dims());
    od::Require(od::Product(row) > 0 || (family.traits & kNoEmptyRows) == 0, "var has shape ", var,
                ", so its rows have no elements");
  }

  const Family& family;
  bool is_sparse;
  int states;  // they are the first inputs
  bool checks_ranges;
  std::vector<std::string_view> names;  // of all inputs
  int gradient = 0;                     // the indices, if any, come next
  std::vector<int> scalars;

 private:
  static std::complex<double> Widen(od::Tensor scalar) {
    switch (scalar.dtype()) {
      case OD_FLOAT32: return od::In<float>(scalar)[0];
      case OD_FLOAT64: return od::In<double>(scalar)[0];
      case OD_FLOAT16: return static_cast<float>(od::In<od::Half>(scalar)[0]);
      case OD_BFLOAT16: return static_cast<float>(od::In<od::BFloat16>(scalar)[0]);
      case OD_COMPLEX64: return od::In<std::complex<float>>(scalar)[0];
      case OD_COMPLEX128: return od::In<std::complex<double>>(scalar)[0];
      default: return static_cast<double>(scalar.Index(0));
    }
  }

  // Ftrl's option does away with dividing by lr, which may then be zero.
  static void CheckRange(std::string_view name, double value, bool option) {
    if (name == "lr_power") {
      od::Require(value <= 0, name, " must be 0 or less, but is ", value);
    } else if (name == "lr" && !option) {
      od::Require(value > 0, name, " must be positive, but is ", value);
    } else {
      od::Require(value >= 0, name, " must be 0 or more, but is ", value);
    }
  }
};

}  // namespace update
