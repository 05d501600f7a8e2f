// Reading a checkpoint of either format.
#pragma once

#include <memory>
#include <opdock/plugin/call.hpp>

#include "slice.h"

namespace checkpoint {

// One output of a restore op.
struct RestoreRequest {
  std::string_view name;
  std::string_view spec;  // a `shape_and_slices` entry
  od_dtype dtype;
  // If this is given, it receives a temporary tensor, which takes the place of the output.
  std::optional<od::Tensor>* temporary = nullptr;
};

// Room for what request `index` reads.
char* Allocate(const od::Call& call, const RestoreRequest& request, size_t index, od::Dims dims);

// Lives within one call of a kernel.
class Reader {
 public:
  virtual ~Reader() = default;

  virtual std::vector<std::pair<std::string, Layout>> List() = 0;  // sorted by name
  // Sets output i to what request i asks for.
  virtual void Restore(std::span<const RestoreRequest> requests) = 0;
  // Reads all of a listed tensor without keeping it, and fails where a restore would.
  virtual void Verify(std::string_view name) = 0;
};

// A V2 prefix, or else what OpenV1 takes.
std::unique_ptr<Reader> OpenCheckpoint(const od::Call& call, const std::string& path);
// A V1 file, or else a pattern of V1 files.
std::unique_ptr<Reader> OpenV1(const od::Call& call, const std::string& pattern);

// The part of a stored tensor that a request asks for. Fails unless the stored slices cover it.
Slice SelectSlice(const Layout& stored, const RestoreRequest& request, const Subject& subject);

}  // namespace checkpoint
