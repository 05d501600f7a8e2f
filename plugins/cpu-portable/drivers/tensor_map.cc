#include "drivers/tensor_map.h"

#include <farmhash.h>

#include <cassert>

namespace portable {
namespace {

struct State {
  int64_t size;
};

std::string_view BytesOf(od::Tensor tensor) { return {Elements<char>(tensor), tensor.byte_size()}; }

bool AreEqual(od::Tensor a, od::Tensor b) {
  if (a.dtype() != b.dtype() || !od::SameDims(a.dims(), b.dims())) return false;
  if (a.dtype() != OD_STRING) return BytesOf(a) == BytesOf(b);
  return std::ranges::equal(od::In<od::String>(a), od::In<od::String>(b));
}

}  // namespace

int64_t TensorMap::size() const {
  const auto* state = record_.FindState<State>();
  return state != nullptr ? state->size : 0;
}

int64_t TensorMap::HomeOf(od::Tensor key) const {
  od::Require(key.dtype() != OD_VARIANT && key.dtype() != OD_RESOURCE, "a key cannot be a ",
              od::NameOf(key.dtype()));
  uint64_t hash = 0;
  if (key.dtype() == OD_STRING) {
    for (const std::string_view text : od::In<od::String>(key))
      hash = util::Fingerprint(hash) ^ util::Fingerprint64(text);
  } else {
    hash = util::Fingerprint64(BytesOf(key));
  }
  return static_cast<int64_t>(hash % slots());
}

int64_t TensorMap::SlotOf(od::Tensor key) const {
  assert(size() < slots());
  for (int64_t slot = HomeOf(key);; slot = (slot + 1) % slots()) {
    const std::optional<od::Tensor> other = KeyAt(slot);
    if (!other || AreEqual(*other, key)) return slot;
  }
}

std::optional<od::Tensor> TensorMap::Find(od::Tensor key) const {
  if (size() == 0) return std::nullopt;
  return record_.Find(2 * SlotOf(key) + 1);
}

void TensorMap::Set(od::Call& call, od::Tensor key, od::Tensor value) {
  if (2 * size() >= slots()) {
    TensorMap larger = New(call);
    larger.record_.Resize(std::max<int64_t>(2 * record_.size(), 8));
    ForEach(
        [&](od::Tensor old_key, od::Tensor old_value) { larger.Set(call, old_key, old_value); });
    *this = larger;
  }
  const int64_t slot = SlotOf(key);
  const bool is_new = !KeyAt(slot);
  record_.Store(2 * slot, key);
  record_.Store(2 * slot + 1, value);
  if (is_new) ++record_.WriteState<State>().size;
}

// Later entries move back into the hole, unless that would put them before their home.
void TensorMap::Erase(od::Tensor key) const {
  const auto distance = [&](int64_t from, int64_t to) { return (to - from + slots()) % slots(); };
  int64_t hole = SlotOf(key);
  for (int64_t slot = (hole + 1) % slots(); KeyAt(slot); slot = (slot + 1) % slots()) {
    if (distance(HomeOf(record_.Read(2 * slot)), slot) < distance(hole, slot)) continue;
    for (const int part : {0, 1}) record_.Store(2 * hole + part, record_.Read(2 * slot + part));
    hole = slot;
  }
  for (const int part : {0, 1}) record_.Clear(2 * hole + part);
  --record_.WriteState<State>().size;
}

}  // namespace portable
