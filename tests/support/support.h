// What all test programs share.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <opdock/opdock.h>

#include <filesystem>
#include <functional>

namespace opdock::testing {

// Runtimes that last for the test program: cpu-portable alone, and with cpu-onednn ahead of it.
const Runtime& Portable();
const Runtime& Tuned();

// Seeded uniform values in [low, high), rounded down for integers.
Tensor Random(DType dtype, const Shape& shape, unsigned seed, double low = -1, double high = 1);
// Real numbers and bools as doubles; a complex number gives two.
std::vector<double> ToDoubles(const Tensor& tensor);
Tensor FromDoubles(DType dtype, const Shape& shape, const std::vector<double>& values);

// Feeds `inputs` to one node, through placeholders of unknown shape, and fetches all its outputs.
std::vector<Tensor> RunOp(const std::string& op, const std::vector<Tensor>& inputs,
                          const Attrs& attrs = {}, const Runtime& runtime = Portable());

// Equal dtypes and shapes, and elements within tolerance * (1 + |wanted|). NaN equals NaN.
::testing::AssertionResult Near(const Tensor& got, const Tensor& wanted, double tolerance = 1e-6);
// Equal dtypes, shapes and bits.
::testing::AssertionResult Same(const Tensor& got, const Tensor& wanted);
// `action` throws an Error with this code, and a message that holds each of `words`.
::testing::AssertionResult Fails(Code code, const std::vector<std::string>& words,
                                 const std::function<void()>& action);

// A new folder, removed with its contents when this ends.
class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path Write(const std::string& name, std::string_view content) const;

 private:
  std::filesystem::path path_;
};

std::string ReadFile(const std::filesystem::path& path);

struct ProcessResult {
  int status = 0;
  std::string output;  // standard output and standard error together
};
ProcessResult Shell(const std::string& command);

}  // namespace opdock::testing
