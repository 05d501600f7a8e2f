#include "drivers/elementwise.h"

#include <opdock/plugin/broadcast.hpp>

namespace portable {
namespace {

// An input that stands still along a run is spelled out in a block of this many bytes.
constexpr int64_t kBlockBytes = 2048;

// Runs a loop on inputs of which some repeat one element.
class Runner {
 public:
  Runner(Loop loop, std::initializer_list<Operand> inputs, od::MutableTensor output)
      : loop_(loop), inputs_(inputs), output_(output) {}

  void operator()(int64_t position, const std::array<int64_t, kMaxOperands>& offsets,
                  const std::array<bool, kMaxOperands>& repeats, int64_t count) const {
    alignas(64) std::array<std::array<std::byte, kBlockBytes>, kMaxOperands> blocks;
    std::array<int64_t, kMaxOperands> steps{};
    Run run{{}, output_.mutable_bytes() + position * ElementSize(output_), count};
    for (size_t k = 0; k < inputs_.size(); ++k) {
      const od::Tensor input = inputs_[k].tensor;
      const int64_t size = ElementSize(input);
      const std::byte* first = input.bytes() + offsets[k] * size;
      if (repeats[k]) {
        if (run.count * size > kBlockBytes) run.count = kBlockBytes / size;
        Repeat(first, size, blocks[k].data(), run.count);
      }
      run.inputs[k] = repeats[k] ? blocks[k].data() : first;
      steps[k] = repeats[k] ? 0 : size;
    }
    for (loop_(run); (count -= run.count) > 0; loop_(run)) {
      for (size_t k = 0; k < inputs_.size(); ++k) {
        run.inputs[k] = static_cast<const std::byte*>(run.inputs[k]) + run.count * steps[k];
      }
      run.output = static_cast<std::byte*>(run.output) + run.count * ElementSize(output_);
      run.count = std::min(run.count, count);
    }
  }

 private:
  Loop loop_;
  std::span<const Operand> inputs_;
  od::MutableTensor output_;
};

// Memory passes only between tensors of one dtype, so that element i stays at the same address.
uint64_t ReusableInputs(const od::Node& node) {
  uint64_t reusable = 0;
  for (int i = 0; i < node.input_count(); ++i) {
    if (node.input(i).dtype() == node.output(0).dtype()) reusable |= od::Reuse(i);
  }
  return reusable;
}

}  // namespace

void MapDense(od::Call& call, Loop loop, const void* x, const void* y, void* output, int64_t count,
              int64_t element_size) {
  call.ParallelFor(count, kChunkCost, [&](int64_t begin, int64_t end) {
    const int64_t at = begin * element_size;
    loop({{static_cast<const std::byte*>(x) + at, static_cast<const std::byte*>(y) + at},
          static_cast<std::byte*>(output) + at,
          end - begin});
  });
}

// The output is cut into runs along which each input either advances or repeats one element. Where
// every input is whole or a single element, all of the output is one such run.
void Map(od::Call& call, Loop loop, std::initializer_list<Operand> inputs, od::MutableTensor output,
         int64_t grain) {
  if (output.size() == 0) return;
  const Runner runner(loop, inputs, output);
  std::array<bool, kMaxOperands> repeats{};
  bool one_run = true;
  for (size_t k = 0; const Operand& input : inputs) {
    repeats[k] = input.tensor.size() != output.size();
    one_run = one_run && (!repeats[k] || input.tensor.size() == 1);
    ++k;
  }
  if (one_run) {
    return call.ParallelFor(output.size(), grain, [&](int64_t begin, int64_t end) {
      runner(begin, {repeats[0] ? 0 : begin, repeats[1] ? 0 : begin, repeats[2] ? 0 : begin},
             repeats, end - begin);
    });
  }
  std::array<od::Dims, kMaxOperands> shapes;
  std::transform(inputs.begin(), inputs.end(), shapes.begin(),
                 [](const Operand& input) { return input.dims; });
  const od::Broadcast<kMaxOperands> walk(shapes);
  for (size_t k = 0; k < kMaxOperands; ++k) repeats[k] = walk.row_stride(k) == 0;
  call.ParallelFor(output.size(), grain, [&](int64_t begin, int64_t end) {
    walk.ForEachRow(begin, end, [&](int64_t position, const auto& offsets, int64_t count) {
      runner(position, offsets, repeats, count);
    });
  });
}

ElementwiseKernel::ElementwiseKernel(const od::Node& node, const ElementwiseOp& op)
    : loop_(op.loops[Unquantized(node.input(0).dtype())]),
      grain_(op.grain),
      reusable_(ReusableInputs(node)),
      alpha_(op.has_alpha ? node.Float("alpha") : 0) {}

void ElementwiseKernel::MapSameShape(od::Call& call, od::Tensor x, od::Tensor y) const {
  const od::MutableTensor output = call.Output(0, x.dims(), reusable_);
  call.ParallelFor(x.size(), grain_, [&](int64_t begin, int64_t end) {
    const int64_t at = begin * ElementSize(x);
    loop_({{x.bytes() + at, y.bytes() + at},
           output.mutable_bytes() + begin * ElementSize(output),
           end - begin,
           alpha_});
  });
}

void UnaryKernel::operator()(od::Call& call, od::Tensor x) const { MapSameShape(call, x, x); }

void BinaryKernel::operator()(od::Call& call, od::Tensor x, od::Tensor y) const {
  if (od::SameDims(x.dims(), y.dims())) return MapSameShape(call, x, y);
  Map(call, loop_, {{x}, {y}}, call.Output(0, od::BroadcastDims(x.dims(), y.dims()), reusable_),
      grain_);
}

void PairKernel::operator()(od::Call& call, od::Tensor x, od::Tensor y) const {
  RequireDims(y, x.dims(), "the second input");
  MapSameShape(call, x, y);
}

}  // namespace portable
