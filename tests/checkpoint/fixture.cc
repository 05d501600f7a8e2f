#include "checkpoint/fixture.h"

#include <cstring>
#include <random>

namespace opdock::testing {
namespace {

Tensor Column(const std::vector<Saved>& tensors, std::string Saved::* field) {
  std::vector<std::string> column;
  column.reserve(tensors.size());
  for (const Saved& saved : tensors) column.push_back(saved.*field);
  return Tensor::Strings({std::ssize(column)}, column);
}

}  // namespace

Tensor Noise(DType dtype, const Shape& shape, unsigned seed) {
  std::mt19937 random(seed);
  Tensor tensor(dtype, shape);
  if (dtype == DType::kString) {
    std::vector<std::string> strings(tensor.size());
    for (std::string& text : strings) text.assign(random() % 200, static_cast<char>(random()));
    return Tensor::Strings(shape, strings);
  }
  for (std::byte& byte : tensor.mutable_bytes()) {
    byte = static_cast<std::byte>(random() % (dtype == DType::kBool ? 2 : 256));
  }
  return tensor;
}

Tensor Cut(const Tensor& whole, const Box& box) {
  std::vector<int64_t> dims;
  std::vector<int64_t> indices = {0};
  for (size_t axis = 0; axis < box.size(); ++axis) {
    const auto [start, length] = box[axis];
    dims.push_back(length);
    std::vector<int64_t> deeper;
    for (const int64_t index : indices) {
      for (int64_t i = 0; i < length; ++i) deeper.push_back(index * whole.dims()[axis] + start + i);
    }
    indices = std::move(deeper);
  }
  if (whole.dtype() == DType::kString) {
    std::vector<String> strings;
    strings.reserve(indices.size());
    for (const int64_t index : indices) strings.push_back(whole.values<String>()[index]);
    return Tensor::Of(dims, strings);
  }
  Tensor part(whole.dtype(), dims);
  const size_t width = SizeOf(whole.dtype());
  const std::byte* const source = whole.bytes().data();
  std::byte* const target = part.mutable_bytes().data();
  for (size_t i = 0; i < indices.size(); ++i) {
    std::memcpy(target + i * width, source + indices[i] * width, width);
  }
  return part;
}

std::string SpecOf(const Tensor& whole, const Box& box) {
  std::string shape;
  std::string extents;
  for (size_t axis = 0; axis < box.size(); ++axis) {
    const auto [start, length] = box[axis];
    shape += std::to_string(whole.dims()[axis]) + " ";
    if (axis > 0) extents += ":";
    extents +=
        length == whole.dims()[axis] ? "-" : std::to_string(start) + "," + std::to_string(length);
  }
  return shape + extents;
}

std::string FromHex(std::string_view digits) {
  std::string bytes;
  for (size_t i = 0; (i = digits.find_first_not_of(' ', i)) != std::string_view::npos; i += 2) {
    bytes += static_cast<char>(std::stoi(std::string(digits.substr(i, 2)), nullptr, 16));
  }
  return bytes;
}

void Checkpoints::Save(const std::string& path, const std::vector<Saved>& tensors,
                       const std::string& op) const {
  std::vector<Tensor> inputs = {Tensor::Scalar(Path(path)), Column(tensors, &Saved::name)};
  if (op != "Save") inputs.push_back(Column(tensors, &Saved::spec));
  for (const Saved& saved : tensors) inputs.push_back(saved.tensor);
  RunOp(op, inputs);
}

Tensor Checkpoints::Restore(const std::string& path, const std::string& name, DType dtype,
                            const std::string& spec) const {
  return RunOp(
      "RestoreV2",
      {Tensor::Scalar(Path(path)), Tensor::Strings({1}, {name}), Tensor::Strings({1}, {spec})},
      {{"dtypes", std::vector{dtype}}})[0];
}

void Checkpoints::ExpectHolds(const std::string& path, const std::vector<Saved>& tensors) const {
  std::vector<DType> dtypes;
  dtypes.reserve(tensors.size());
  for (const Saved& saved : tensors) dtypes.push_back(saved.tensor.dtype());
  const std::vector<Tensor> results = RunOp(
      "RestoreV2",
      {Tensor::Scalar(Path(path)), Column(tensors, &Saved::name), Column(tensors, &Saved::spec)},
      {{"dtypes", dtypes}});
  for (size_t i = 0; i < tensors.size(); ++i) {
    EXPECT_TRUE(Same(results[i], tensors[i].tensor))
        << path << ": " << tensors[i].name << " " << tensors[i].spec;
  }
}

void Checkpoints::Merge(const std::vector<std::string>& inputs, const std::string& destination,
                        const Attrs& attrs) const {
  std::vector<std::string> paths;
  paths.reserve(inputs.size());
  for (const std::string& input : inputs) paths.push_back(Path(input));
  RunOp("MergeV2Checkpoints",
        {Tensor::Strings({std::ssize(paths)}, paths), Tensor::Scalar(Path(destination))}, attrs);
}

std::map<std::string, std::string> Checkpoints::Snapshot() const {
  std::map<std::string, std::string> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder_.path())) {
    files[entry.path().lexically_relative(folder_.path())] =
        entry.is_directory() ? "/" : ReadFile(entry.path());
  }
  return files;
}

std::vector<std::string> Checkpoints::Names() const {
  std::vector<std::string> names;
  for (const auto& [name, content] : Snapshot()) names.push_back(name);
  return names;
}

::testing::AssertionResult Checkpoints::Refuses(Code code, const std::vector<std::string>& words,
                                                const std::function<void()>& action) const {
  const auto before = Snapshot();
  const ::testing::AssertionResult failed = Fails(code, words, action);
  if (!failed || Snapshot() == before) return failed;
  return ::testing::AssertionFailure() << "files changed: " << ::testing::PrintToString(Names());
}

}  // namespace opdock::testing
