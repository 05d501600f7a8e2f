// A folder to save into, and the checkpoint ops as plain calls. Paths are relative to that folder.
#pragma once

#include <map>

#include "support/support.h"

namespace opdock::testing {

struct Saved {
  std::string name;
  Tensor tensor;
  std::string spec;
};

// Distinct elements of any dtype, with all kinds of bit patterns.
Tensor Noise(DType dtype, const Shape& shape, unsigned seed = 1);

// {start, length} for each axis.
using Box = std::vector<std::array<int64_t, 2>>;
Tensor Cut(const Tensor& whole, const Box& box);
std::string SpecOf(const Tensor& whole, const Box& box);
inline Saved Part(const std::string& name, const Tensor& whole, const Box& box) {
  return {name, Cut(whole, box), SpecOf(whole, box)};
}

std::string FromHex(std::string_view digits);  // spaces are skipped

class Checkpoints : public ::testing::Test {
 protected:
  std::string Path(const std::string& name) const { return folder_.path() / name; }

  // `op` is SaveV2, SaveSlices or Save.
  void Save(const std::string& path, const std::vector<Saved>& tensors,
            const std::string& op = "SaveV2") const;
  Tensor Restore(const std::string& path, const std::string& name, DType dtype,
                 const std::string& spec = "") const;
  // Restores them all in one call, and expects the same bits.
  void ExpectHolds(const std::string& path, const std::vector<Saved>& tensors) const;
  void Merge(const std::vector<std::string>& inputs, const std::string& destination,
             const Attrs& attrs = {}) const;

  // The content of each file under the folder. A folder's is "/".
  std::map<std::string, std::string> Snapshot() const;
  std::vector<std::string> Names() const;
  // Like Fails, and no file or folder changes.
  ::testing::AssertionResult Refuses(Code code, const std::vector<std::string>& words,
                                     const std::function<void()>& action) const;

  TempFolder folder_;
};

inline constexpr const char* kData = ".data-00000-of-00001";

}  // namespace opdock::testing
