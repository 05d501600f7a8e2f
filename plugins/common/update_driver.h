// The one kernel behind all optimizer ops on the CPU. It checks and locks, splits the work, and
// leaves the arithmetic to a Loop.
#pragma once

#include <opdock/plugin/registration.hpp>

#include <numeric>

#include "common/update_loop.h"

namespace update {

class Driver {
 public:
  Driver(const od::Node& node, const Binding& binding)
      : loop_(binding.loop),
        traits_(binding.family->traits),
        dtype_(node.Type("T")),
        is_sparse_(node.op().find("Sparse") != std::string_view::npos),
        option_(binding.family->option != nullptr && node.Bool(binding.family->option)) {
    AddNames(binding.family->state);
    state_count_ = static_cast<int>(names_.size());
    AddNames(binding.family->inputs);
    if (!is_sparse_) std::erase(names_, "indices");
    if (std::cmp_not_equal(names_.size(), node.input_count())) od::Decline("unknown signature");
    for (int i = state_count_; i < node.input_count(); ++i) {
      if (names_[i] == "grad" || names_[i] == "delta") {
        gradient_input_ = i;
      } else if (names_[i] != "indices") {
        scalar_inputs_.push_back(i);
      }
    }
  }

  // Always locks, whatever `use_locking` says.
  void operator()(od::Call& call) const {
    std::array<od::Record, kMaxStates> variables;
    for (int i = 0; i < state_count_; ++i) variables[i] = call.Handle(i);
    call.Lock(std::span(variables).first(state_count_), od::Access::kWrite);
    const od::Tensor var = CheckState(variables);
    const od::Tensor gradient = call.input(gradient_input_);
    Task task{.gradient = gradient.bytes(), .option = option_};
    ReadScalars(call, task);

    Schedule schedule;
    if (is_sparse_) {
      schedule = ScheduleRows(call, var, gradient, call.input(gradient_input_ + 1));
    } else {
      RequireShapeOf(var, gradient, gradient_input_);
    }
    if (call.output_count() > 0) call.Share(0, call.input(0));
    if (gradient.size() == 0) return;

    for (int i = 0; i < state_count_; ++i) task.state[i] = variables[i].Write().mutable_bytes();
    if (is_sparse_) {
      call.ParallelFor(schedule.groups, 1, [&](int64_t group, int64_t /*end*/) {
        const int64_t begin = schedule.starts[group];
        loop_(task, schedule.rows.subspan(begin, schedule.starts[group + 1] - begin),
              schedule.width);
      });
    } else {
      call.ParallelFor(gradient.size(), kGrain, [&](int64_t begin, int64_t end) {
        const Row row{begin, begin};
        loop_(task, {&row, 1}, end - begin);
      });
    }
  }

 private:
  static constexpr int64_t kGrain = 16384;  // elements
  static constexpr int64_t kMaxGroups = 64;

  // The rows of a sparse update, in groups that may run at once. All steps on one row lie in one
  // group, in their given order, so any grouping gives the sequential result.
  struct Schedule {
    std::span<Row> rows;
    std::span<int64_t> starts;  // of each group, and the end of the last
    int64_t groups = 0;
    int64_t width = 0;
  };

  void AddNames(std::string_view list) {
    for (size_t begin = 0; begin < list.size(); begin += names_.back().size() + 1) {
      names_.push_back(list.substr(begin, list.find(' ', begin) - begin));
    }
  }

  void RequireShapeOf(od::Tensor var, od::Tensor other, int input) const {
    od::Require(od::SameDims(other.dims(), var.dims()), names_[input], " has shape ", other.dims(),
                ", but var has shape ", var.dims());
  }

  // Returns the value of `var`.
  od::Tensor CheckState(const std::array<od::Record, kMaxStates>& variables) const {
    std::array<const od_tensor*, kMaxStates> values{};
    for (int i = 0; i < state_count_; ++i) values[i] = variables[i].Read().raw();
    for (int i = 0; i < state_count_; ++i) {
      if (values[i]->dtype != dtype_) {
        od::Fail(OD_INVALID_ARGUMENT, "variable '", variables[i].name(), "' holds ",
                 od::NameOf(values[i]->dtype), ", but T is ", od::NameOf(dtype_));
      }
      RequireShapeOf(od::Tensor(values[0]), od::Tensor(values[i]), i);
    }
    return od::Tensor(values[0]);
  }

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

  void ReadScalars(const od::Call& call, Task& task) const {
    const bool checks = (traits_ & (is_sparse_ ? kSparseChecksRanges : kDenseChecksRanges)) != 0;
    for (size_t i = 0; i < scalar_inputs_.size(); ++i) {
      const od::Tensor scalar = call.input(scalar_inputs_[i]);
      const std::string_view name = names_[scalar_inputs_[i]];
      scalar.RequireRank(0, name);
      task.scalars[i] = Widen(scalar);
      if (checks) CheckRange(name, task.scalars[i].real());
    }
  }

  // Ftrl's option does away with dividing by lr, which may then be zero.
  void CheckRange(std::string_view name, double value) const {
    if (name == "lr_power") {
      od::Require(value <= 0, name, " must be 0 or less, but is ", value);
    } else if (name == "lr" && !option_) {
      od::Require(value > 0, name, " must be positive, but is ", value);
    } else {
      od::Require(value >= 0, name, " must be 0 or more, but is ", value);
    }
  }

  Schedule ScheduleRows(const od::Call& call, od::Tensor var, od::Tensor gradient,
                        od::Tensor indices) const {
    od::Require(var.rank() > 0, "var is a scalar, which has no rows to update");
    indices.RequireRank(1, "indices");
    const od::Dims row_dims = var.dims().subspan(1);
    od::Require(gradient.rank() == var.rank() && gradient.dim(0) == indices.size() &&
                    od::SameDims(gradient.dims().subspan(1), row_dims),
                "grad must hold a row of shape ", row_dims, " for each of the ", indices.size(),
                " indices, but has shape ", gradient.dims());
    Schedule schedule{.width = od::Product(row_dims)};
    od::Require(schedule.width > 0 || (traits_ & kNoEmptyRows) == 0, "var has shape ", var.dims(),
                ", so its rows have no elements");

    // Even the shortest row costs a cache miss.
    const int64_t work = gradient.size() + 8 * indices.size();
    const int64_t wanted =
        call.threads() > 1 ? std::min<int64_t>(kMaxGroups, call.threads() * 4) : 1;
    schedule.groups = std::clamp<int64_t>(work / kGrain, 1, wanted);
    schedule.rows = call.Scratch<Row>(indices.size());
    schedule.starts = call.Scratch<int64_t>(schedule.groups + 1);
    if (indices.dtype() == OD_INT32) {
      GroupRows<int32_t>(indices, var.dim(0), schedule);
    } else {
      GroupRows<int64_t>(indices, var.dim(0), schedule);
    }
    return schedule;
  }

  // A stable counting sort by a hash of the index.
  template <class Index>
  static void GroupRows(od::In<Index> tensor, int64_t limit, const Schedule& schedule) {
    const std::span<const Index> indices(tensor.begin(), tensor.end());
    const int64_t width = schedule.width;
    const auto groups = static_cast<uint64_t>(schedule.groups);
    // Short rows that share a cache line stay together.
    const unsigned shift = width < 16 ? 4 : 0;
    const auto group_of = [=](uint64_t index) {
      return (((index >> shift) * 0x9e3779b97f4a7c15U) >> 32U) * groups >> 32U;
    };
    std::array<int64_t, kMaxGroups + 1> next{};
    for (size_t i = 0; i < indices.size(); ++i) {
      const int64_t index = indices[i];
      if (index < 0 || index >= limit) {
        od::Fail(OD_INVALID_ARGUMENT, "indices[", size_t{i}, "] = ", int64_t{index},
                 " is not in [0, ", limit, ")");
      }
      ++next[group_of(index) + 1];
    }
    std::partial_sum(next.begin(), next.begin() + groups + 1, next.begin());
    std::copy_n(next.begin(), groups + 1, schedule.starts.begin());
    for (int64_t i = 0; i < std::ssize(indices); ++i) {
      schedule.rows[next[group_of(indices[i])]++] = {indices[i] * width, i * width};
    }
  }

  Loop loop_;
  uint32_t traits_;
  od_dtype dtype_;
  bool is_sparse_;
  bool option_;
  std::vector<std::string_view> names_;  // of the node's inputs
  int state_count_ = 0;
  int gradient_input_ = 0;  // the indices, if any, come next
  std::vector<int> scalar_inputs_;
};

// Registers every form of a rule for one dtype. `binding` must outlive the plugin's kernels.
inline void Register(const od::Plugin& plugin, od_dtype dtype, const Binding& binding) {
  const Family& family = *binding.family;
  for (const std::string_view form :
       {"Apply", "ResourceApply", "SparseApply", "ResourceSparseApply"}) {
    if (form.ends_with("SparseApply") && !HasSparseForms(family)) continue;
    if (!form.starts_with("Resource") && (family.traits & kResourceOnly) != 0) continue;
    plugin.KernelWith<Driver>(od::Text(form, family.name).c_str(), {{"T", OD_DTYPE_BIT(dtype)}},
                              &binding);
  }
}

}  // namespace update
