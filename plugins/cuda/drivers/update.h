// Changing variables in place, for the optimizers, assignments and scatters.
#pragma once

#include "common/update_loop.h"
#include "drivers/sort.h"

namespace gpu {

static_assert(sizeof(Update) % 16 == 0, "the items of a batch are staged without gaps");
static_assert(Update().state.size() == update::kMaxStates);
static_assert(Update().scalars.size() == update::kMaxScalars);

inline std::span<const std::byte> BytesOf(const Update& update) {
  return std::as_bytes(std::span(&update, 1));
}

// An update, and the allocations that it touches.
class UpdateBuilder {
 public:
  UpdateBuilder(od::Tensor gradient, bool option = false)
      : update_{.gradient = Address(gradient),
                .count = gradient.size(),
                .dtype = gradient.dtype(),
                .option = option},
        read_{gradient.raw()->data} {}

  void AddState(od::Record variable) {
    const od::Tensor value = variable.Write();
    update_.state[states_] = Address(value);
    written_[states_++] = value.raw()->data;
  }
  void AddScalar(od::Tensor scalar) {
    update_.scalars[scalars_++].on_device = ArrayOf(scalar);
    read_[reads_++] = scalar.raw()->data;
  }
  void AddScalar(double value) { update_.scalars[scalars_++].value = value; }

  void LaunchDense(const od::Call& call, Kernel kernel) const {
    const Command command{IssueLaunch, kernel, BlocksFor(update_.count, kThreads * kLanes), 1,
                          sizeof(BatchArgs)};
    StreamOf(call).AppendItem(command, BytesOf(update_),
                              {std::span(written_).first(states_), std::span(read_).first(reads_)});
  }

  // The indices have been checked. `var_dims` are those of the state.
  void LaunchSparse(const od::Call& call, Kernel kernel, od::Tensor indices, od::Dims var_dims,
                    bool repeats_scalar = false) const {
    const SortArgs sorted = Sort(call, indices, var_dims[0]);
    Stream& stream = StreamOf(call);
    const SparseArgs args{.update = static_cast<const Update*>(stream.Stage(BytesOf(update_))),
                          .fault_flag = stream.fault_flag(),
                          .keys = sorted.keys,
                          .rows = indices.size(),
                          .position_bits = sorted.position_bits,
                          .width = od::Product(var_dims.subspan(1)),
                          .gradient_step = repeats_scalar ? 0 : 1};
    Launch(call, kernel, BlocksFor(args.rows * args.width.value()), args);
  }

 private:
  Update update_;
  std::array<const void*, update::kMaxStates> written_{};
  std::array<const void*, update::kMaxScalars + 1> read_;
  size_t states_ = 0;
  size_t scalars_ = 0;
  size_t reads_ = 1;
};

}  // namespace gpu
