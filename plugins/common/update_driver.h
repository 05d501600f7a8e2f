// The one kernel behind all optimizer ops on the CPU. It checks and locks, splits the work, and
// leaves the arithmetic to a Loop.
#pragma once

#include <numeric>

#include "common/update_form.h"

namespace update {

class Driver {
 public:
  Driver(const od::Node& node, const Binding& binding)
      : loop_(binding.loop),
        form_(*binding.family, node.op().find("Sparse") != std::string_view::npos),
        dtype_(node.Type("T")),
        option_(form_.OptionOf(node)) {}

  // Always locks, whatever `use_locking` says.
  void operator()(od::Call& call) const {
    std::array<od::Record, kMaxStates> variables;
    for (int i = 0; i < form_.states; ++i) variables[i] = call.Handle(i);
    call.Lock(std::span(variables).first(form_.states), od::Access::kWrite);
    const od::Tensor var = CheckState(variables);
    const od::Tensor gradient = call.input(form_.gradient);
    Task task{.gradient = gradient.bytes(), .option = option_};
    for (size_t i = 0; i < form_.scalars.size(); ++i)
      task.scalars[i] = form_.ReadScalar(call, form_.scalars[i], option_);

    Schedule schedule;
    if (form_.is_sparse) {
      schedule = ScheduleRows(call, var, gradient, call.input(form_.gradient + 1));
    } else {
      RequireShapeOf(var, gradient, form_.gradient);
    }
    if (call.output_count() > 0) call.Share(0, call.input(0));
    if (gradient.size() == 0) return;

    for (int i = 0; i < form_.states; ++i) task.state[i] = variables[i].Write().mutable_bytes();
    if (form_.is_sparse) {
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

  void RequireShapeOf(od::Tensor var, od::Tensor other, int input) const {
    od::Require(od::SameDims(other.dims(), var.dims()), form_.names[input], " has shape ",
                other.dims(), ", but var has shape ", var.dims());
  }

  // Returns the value of `var`.
  od::Tensor CheckState(const std::array<od::Record, kMaxStates>& variables) const {
    std::array<const od_tensor*, kMaxStates> values{};
    for (int i = 0; i < form_.states; ++i) values[i] = variables[i].Read().raw();
    for (int i = 0; i < form_.states; ++i) {
      if (values[i]->dtype != dtype_) {
        od::Fail(OD_INVALID_ARGUMENT, "variable '", variables[i].name(), "' holds ",
                 od::NameOf(values[i]->dtype), ", but T is ", od::NameOf(dtype_));
      }
      RequireShapeOf(od::Tensor(values[0]), od::Tensor(values[i]), i);
    }
    return od::Tensor(values[0]);
  }

  Schedule ScheduleRows(const od::Call& call, od::Tensor var, od::Tensor gradient,
                        od::Tensor indices) const {
    form_.CheckRows(var.dims(), gradient, indices);
    Schedule schedule{.width = od::Product(var.dims().subspan(1))};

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
  Form form_;
  od_dtype dtype_;
  bool option_;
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
