#include "memory/record.h"

using opdock::Tensor;

// Variants may nest to any depth, so the outermost frees the contents of the others in a loop.
od_record::~od_record() {
  thread_local std::vector<std::deque<Tensor>>* postponed = nullptr;
  if (postponed != nullptr) {
    postponed->push_back(std::move(tensors));
    return;
  }
  std::vector<std::deque<Tensor>> contents;
  postponed = &contents;
  tensors.clear();
  while (!contents.empty()) {
    const std::deque<Tensor> last = std::move(contents.back());
    contents.pop_back();
  }
  postponed = nullptr;
}

void od_record::ChargeFor(size_t places, size_t bytes,
                          const std::shared_ptr<opdock::internal::MemoryBudget>& budget) {
  constexpr size_t kUncountedBytes = 4096;
  const size_t total = places * sizeof(Tensor) + std::min(bytes, SIZE_MAX / 2);
  if (!charge && total < kUncountedBytes) return;
  if (!charge) charge.emplace(budget);
  charge->Set(total);
}

namespace opdock::internal {

std::shared_ptr<Record> RecordTable::Open(const std::string& type, const std::string& container,
                                          const std::string& name) {
  const MutexLock lock(mutex_);
  std::shared_ptr<Record>& record = records_[{type, container, name}];
  if (record == nullptr) record = New(type, name);
  return record;
}

std::shared_ptr<Record> RecordTable::New(const std::string& type, const std::string& name) const {
  auto record = std::make_shared<Record>(type, name);
  record->is_scratch = is_scratch_;
  return record;
}

RecordTable::Map RecordTable::Snapshot() const {
  const MutexLock lock(mutex_);
  return records_;
}

std::vector<std::shared_ptr<Record>> RecordTable::All() const {
  std::vector<std::shared_ptr<Record>> all;
  for (const auto& [key, record] : Snapshot()) all.push_back(record);
  return all;
}

void RecordTable::CopyFrom(const RecordTable& source, bool (*wanted)(const Record&)) {
  Map copies;
  for (const auto& [key, original] : source.Snapshot()) {
    const std::shared_lock reading(original->mutex);
    if (wanted != nullptr && !wanted(*original)) continue;
    copies[key] = New(original->type, original->name);
    copies[key]->CopyContents(*original);
  }
  const MutexLock lock(mutex_);
  records_.merge(copies);
}

}  // namespace opdock::internal
