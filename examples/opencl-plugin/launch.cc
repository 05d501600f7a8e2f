#include "launch.h"

namespace opencl {
namespace {

constexpr size_t kGroupSize = 64;

constexpr std::string_view kPrelude = R"(
  typedef struct { long rank, dims[8], strides[8]; } Layout;
  long offset(Layout layout, long i) {
    long sum = 0;
    for (int axis = 0; axis < layout.rank; i /= layout.dims[axis++]) {
      sum += i % layout.dims[axis] * layout.strides[axis];
    }
    return sum;
  }
  #define FAULT(index, limit) { \
    if (atomic_xchg((global int*)fault, 1) == 0) fault[1] = index, fault[2] = limit; \
    return; \
  }
)";

std::string_view TypeName(od_dtype dtype) {
  return dtype == OD_FLOAT32 ? "float" : dtype == OD_INT32 ? "int" : "long";
}

std::string Source(std::string_view body, const std::vector<Argument>& arguments) {
  std::string parameters;
  std::string setup;
  for (const auto& [name, value] : arguments) {
    if (const auto* tensor = std::get_if<od::Tensor>(&value)) {
      parameters +=
          od::Text(", global ", TypeName(tensor->dtype()), "* ", name, ", long ", name, "_start");
      setup += od::Text(name, " += ", name, "_start;\n");
    } else {
      parameters += (std::holds_alternative<Layout>(value) ? ", Layout " : ", long ") + name;
    }
  }
  return od::Text(kPrelude, "kernel void run(global long* fault, long count", parameters, ") {\n",
                  "const long i = get_global_id(0);\n",
                  "if (i >= count || fault[0] != 0) return;\n", setup, body, "\n}");
}

}  // namespace

Layout Layout::Broadcast(od::Dims operand, od::Dims result) {
  Layout layout;
  int64_t stride = 1;
  for (size_t back = 1; back <= operand.size(); ++back) {
    const int64_t size = operand[operand.size() - back];
    layout.AddAxis(result[result.size() - back], size == 1 ? 0 : stride);
    stride *= size;
  }
  return layout;
}

void Layout::AddAxis(int64_t size, int64_t stride) {
  if (size == 1) return;
  if (rank > 0 && stride == strides[rank - 1] * dims[rank - 1]) {
    dims[rank - 1] *= size;
    return;
  }
  if (rank == kMaxRank) od::Fail(OD_UNIMPLEMENTED, "the shapes have too many separate axes");
  dims[rank] = size;
  strides[rank++] = stride;
}

void Launch(const od::Call& call, int64_t count, std::string_view body,
            const std::vector<Argument>& arguments) {
  if (count == 0) return;
  Stream& stream = *static_cast<Stream*>(call.stream());
  if (body.find("FAULT") != std::string_view::npos) stream.WatchForFault();
  cl_kernel kernel = stream.Compile(Source(body, arguments).c_str());

  cl_uint next = 0;
  const auto pass = [&](const auto& value) {
    Check(clSetKernelArg(kernel, next++, sizeof value, &value), "set an argument");
  };
  pass(stream.fault());
  pass(count);
  for (const Argument& argument : arguments) {
    if (const auto* tensor = std::get_if<od::Tensor>(&argument.value)) {
      // On a device, `data` is the handle that Allocate gave, and no address.
      pass(static_cast<cl_mem>(tensor->raw()->data));
      pass(tensor->raw()->offset / od::SizeOf(tensor->dtype()));
    } else {
      std::visit(pass, argument.value);
    }
  }
  const size_t items = (count + kGroupSize - 1) / kGroupSize * kGroupSize;
  Check(clEnqueueNDRangeKernel(stream.queue(), kernel, 1, nullptr, &items, &kGroupSize, 0, nullptr,
                               nullptr),
        "launch a kernel");
}

}  // namespace opencl
