// Optionals: variants that hold some tensors, or nothing.
#include "drivers/variant.h"

namespace portable {
namespace {

// With no inputs, this is OptionalNone.
void MakeOptional(od::Call& call) {
  const od::Record optional = NewVariant(call, kOptionalType);
  for (int i = 0; i < call.input_count(); ++i) optional.Store(i, call.input(i));
  call.OutputHandle(0, optional);
}

void HasValue(od::Call& call) {
  call.Output<bool>(0, {})[0] = InputVariant(call, kOptionalType).size() > 0;
}

class GetValue {
 public:
  explicit GetValue(const od::Node& node) {
    for (const od_dtype dtype : node.TypeList("output_types")) dtypes_.push_back(dtype);
    for (const od_shape shape : node.Shapes("output_shapes")) shapes_.emplace_back(shape);
    shapes_.resize(dtypes_.size());
  }

  void operator()(od::Call& call) const {
    const od::Record optional = InputVariant(call, kOptionalType);
    od::Require(optional.size() > 0, "the optional has no value");
    od::Require(optional.size() == call.output_count(), "the optional holds ", optional.size(),
                " tensors, not ", call.output_count());
    for (int i = 0; i < call.output_count(); ++i) {
      const od::Tensor value = optional.Read(i);
      od::Require(value.dtype() == dtypes_[i], "component ", i, " is ", od::NameOf(value.dtype()),
                  ", not ", od::NameOf(dtypes_[i]));
      const od::Dims declared = shapes_[i].dims();
      od::Require(!shapes_[i].has_rank() || Fits(value.dims(), declared), "component ", i,
                  " has shape ", value.dims(), ", not ", declared);
      call.Share(i, value);
    }
  }

 private:
  std::vector<od_dtype> dtypes_;
  std::vector<od::Shape> shapes_;
};

}  // namespace

void RegisterContainersOptionals(od::Plugin& plugin) {
  // They only pass tensors on, and so serve every device.
  constexpr od::Residence kCarries{.carried_inputs = od::Args(0)};
  plugin.Kernel<MakeOptional>("OptionalFromValue", {}, kCarries);
  plugin.Kernel<MakeOptional>("OptionalNone");
  plugin.Kernel<HasValue>("OptionalHasValue", {}, kCarries);
  plugin.Kernel<GetValue>("OptionalGetValue", {}, kCarries);
}

}  // namespace portable
