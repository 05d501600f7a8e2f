// Joining tensors along an axis, and cutting them apart.
#include "drivers/copy.h"

namespace gpu {
namespace {

void Join(od::Call& call, const common::Joint& joint) {
  if (joint.count == 1) return call.Share(0, call.input(joint.first_input), joint.result);
  const od::Tensor whole = call.Output(0, joint.result);
  if (whole.size() == 0) return;
  const std::span<Piece> pieces = call.Scratch<Piece>(joint.count);
  for (int i = 0; i < joint.count; ++i) {
    const od::Tensor input = call.input(joint.first_input + i);
    pieces[i] = {Address(input), input.size()};
  }
  CopyPieces(call, Direction::kJoin, pieces, whole, od::Product(whole.dims().first(joint.axis)));
}

void OutputParts(od::Call& call, common::Cut cut) {
  const od::Tensor whole = cut.whole();
  if (call.output_count() == 1) return call.Share(0, whole, cut.DimsOf(0));
  const std::span<Piece> pieces = call.Scratch<Piece>(call.output_count());
  for (int i = 0; i < call.output_count(); ++i) {
    const od::Dims dims = cut.DimsOf(i);
    pieces[i] = {call.IsRead(i) ? Address(call.Output(i, dims)) : nullptr, od::Product(dims)};
  }
  CopyPieces(call, Direction::kCut, pieces, whole, od::Product(whole.dims().first(cut.axis())));
}

void Concat(od::Call& call) { Join(call, common::JointOfConcat(call, true)); }
void ConcatV2(od::Call& call) { Join(call, common::JointOfConcat(call, false)); }
void Split(od::Call& call) { OutputParts(call, common::Cut::OfSplit(call)); }
void SplitV(od::Call& call) { OutputParts(call, common::Cut::OfSplitV(call)); }

struct Pack {
  explicit Pack(const od::Node& node) : axis(node.Int("axis")) {}
  void operator()(od::Call& call) const { Join(call, common::JointOfPack(call, axis)); }
  int64_t axis;
};

struct Unpack {
  explicit Unpack(const od::Node& node) : axis(node.Int("axis")) {}
  void operator()(od::Call& call) const { OutputParts(call, common::Cut::OfUnpack(call, axis)); }
  int64_t axis;
};

}  // namespace

void RegisterConcat(od::Plugin& plugin, const Settings& /*settings*/) {
  plugin.Kernel<Concat>("Concat", {kFloats}, OnGpu(od::Args(0)));
  plugin.Kernel<ConcatV2>("ConcatV2", {kFloats}, OnGpu(od::Args(1)));
  plugin.Kernel<Pack>("Pack", {kFloats}, OnGpu());
  plugin.Kernel<Split>("Split", {kFloats}, OnGpu(od::Args(0)));
  plugin.Kernel<SplitV>("SplitV", {kFloats}, OnGpu(od::Args(1, 2)));
  plugin.Kernel<Unpack>("Unpack", {kFloats}, OnGpu());
}

}  // namespace gpu
