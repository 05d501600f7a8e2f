// Rectangular parts of tensors, and how a tensor is divided into them.
#pragma once

#include <opdock/plugin/tensor.hpp>
#include <optional>

namespace checkpoint {

// The tensor and the file that a check is about, for its message.
struct Subject {
  std::string_view name;
  std::string_view path;

  template <class... Parts>
  [[noreturn, gnu::cold, gnu::noinline]] void Fail(od_code code, const Parts&... problem) const {
    od::Fail(code, "tensor '", Printable(name), "' in ", path, ": ", problem...);
  }
  // With control characters escaped: a NUL would end the message.
  static std::string Printable(std::string_view text);
};

struct Extent {
  int64_t start = 0;
  int64_t length = 0;
  bool is_dash = false;  // spelled "-", which files tell apart from "0,length"

  int64_t end() const { return start + length; }
};

// One extent for each dimension. It lies within a shape for which IsValidShape holds.
using Slice = std::vector<Extent>;

// No negative size, and a rank and an element count that a tensor can have.
bool IsValidShape(od::Dims shape);

Slice WholeOf(od::Dims shape);
od::DimVector DimsOf(const Slice& slice);
int64_t CountOf(const Slice& slice);
int64_t CommonCount(const Slice& a, const Slice& b);
bool IsWhole(const Slice& slice, od::Dims shape);
std::string ToString(const Slice& slice);  // such as "1,2:-"

// A `shape_and_slices` entry that is not empty, such as "4 3 1,2:-".
struct SliceSpec {
  od::DimVector shape;
  Slice slice;
};
SliceSpec ParseSliceSpec(std::string_view text, const Subject& subject);

// The table key under which both formats keep a slice.
std::string SliceKey(std::string_view name, const Slice& slice);
inline bool IsSliceKey(std::string_view key) { return key.starts_with('\0'); }

// If the elements of `part` are one run of those of `whole`: the index at which the run begins.
std::optional<int64_t> RunWithin(const Slice& part, const Slice& whole);

// `source` holds the elements of `from`, starting at element `first`, and `target` holds all those
// of `to`. Copies the ones that they have in common.
void CopyCommon(const Slice& from, int64_t first, std::string_view source, const Slice& to,
                char* target, size_t element_size);

// What a checkpoint holds of one tensor. An unsliced tensor has one slice.
struct Layout {
  od_dtype dtype = OD_NO_DTYPE;
  od::DimVector shape;
  std::vector<Slice> slices;

  // Takes on more slices of the same tensor. Fails with `code` if its dtype or shape differs.
  void Add(Layout more, od_code code, const Subject& subject);
  void RequireDisjoint(od_code code, const Subject& subject) const;
};

}  // namespace checkpoint
