// A variant that maps tensors to tensors.
#pragma once

#include "drivers/variant.h"

namespace portable {

inline constexpr const char* kTensorMapType = "tensor map";

// A view of a map's record, which is a hash table with linear probing. A slot is two places, for a
// key and its value. Keys are equal if their dtypes, shapes and bytes are.
class TensorMap {
 public:
  explicit TensorMap(od::Record record) : record_(record) {}
  static TensorMap New(od::Call& call) { return TensorMap(NewVariant(call, kTensorMapType)); }

  od::Record record() const { return record_; }
  int64_t size() const;
  std::optional<od::Tensor> Find(od::Tensor key) const;
  // Calls `visit(key, value)` for each entry.
  template <class Visit>
  void ForEach(const Visit& visit) const {
    for (int64_t slot = 0; slot < slots(); ++slot) {
      if (const auto key = KeyAt(slot)) visit(*key, record_.Read(2 * slot + 1));
    }
  }

  // This may move the map to a new record.
  void Set(od::Call& call, od::Tensor key, od::Tensor value);
  // The key must be there.
  void Erase(od::Tensor key) const;

 private:
  int64_t slots() const { return record_.size() / 2; }
  std::optional<od::Tensor> KeyAt(int64_t slot) const { return record_.Find(2 * slot); }
  int64_t HomeOf(od::Tensor key) const;
  // The slot that has the key, or else the free one in which it belongs.
  int64_t SlotOf(od::Tensor key) const;

  od::Record record_;
};

}  // namespace portable
