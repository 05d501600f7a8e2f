#include "checkpoint/store.h"

namespace opdock::testing {
namespace {

namespace fs = std::filesystem;
using Strings = std::vector<std::string>;

const Runtime& OneThread() {
  static const Runtime kRuntime(Config{.threads = 1});
  return kRuntime;
}

}  // namespace

void PrintTo(Way way, std::ostream* out) {
  *out << std::array{"V2", "V1", "Merge", "Saver"}[static_cast<size_t>(way)];
}

Store::Store(Way way, fs::path folder, int writer)
    : way_(way), folder_(std::move(folder)), scope_(OneThread()) {
  const Strings names = {"a", "b"};
  const Strings no_slices(2);
  version_ = ops::Placeholder(scope_, DType::kInt32, {.shape = {}});
  std::vector<Output> values;
  for (const std::string& name : names) {
    const auto variable = variables_.Add(scope_, name, train::Zeros(scope_, {50}, DType::kInt32));
    assignments_.push_back(
        ops::AssignVariableOp(scope_, variable.handle, ops::Fill(scope_, {50}, version_)));
    values.push_back(variable);
  }
  const std::string prefix = folder_ / "model";
  restored_ = ops::RestoreV2(scope_, prefix, names, no_slices, {DType::kInt32, DType::kInt32});
  switch (way) {
    case Way::kV2: saves_ = {ops::SaveV2(scope_, prefix, names, no_slices, values)}; break;
    case Way::kV1: saves_ = {ops::Save(scope_, prefix, names, values)}; break;
    case Way::kMerge: {
      Strings parts;
      for (const int i : {0, 1}) {
        parts.push_back(folder_ / ("part" + std::to_string(2 * writer + i)));
        saves_.push_back(ops::SaveV2(scope_, parts[i], Strings{names[i]}, Strings(1), {values[i]}));
      }
      saves_.push_back(
          ops::MergeV2Checkpoints(scope_.After(saves_), parts, prefix, {.delete_old_dirs = false}));
      break;
    }
    case Way::kSaver:
      saver_.emplace(scope_, variables_, folder_, train::SaverOptions{.keep = 1});
      restored_ = values;
  }
}

void Store::Write(int version) {
  session_.Run({{version_, Tensor::Scalar(version)}}, {}, assignments_);
  if (saver_) {
    saver_->Save(session_, version);
  } else {
    session_.Run({}, {}, saves_);
  }
}

int Store::Read() {
  if (saver_) saver_->RestoreOrInitialize(session_);
  std::set<int> versions;
  try {
    for (const Tensor& tensor : session_.Run({}, restored_)) {
      versions.insert(tensor.values<int32_t>().begin(), tensor.values<int32_t>().end());
    }
  } catch (const Error& error) {
    if (error.code() != Code::kNotFound) throw;
    return 0;
  }
  if (versions.size() != 1) throw std::logic_error("a mixture of versions");
  return *versions.begin();
}

std::set<std::string> Store::FilesOf(int version) const {
  if (way_ == Way::kV1) return {"model"};
  if (way_ == Way::kV2) return {"model.index", "model.data-00000-of-00001"};
  if (way_ == Way::kMerge) {
    return {"model.index", "model.data-00000-of-00002", "model.data-00001-of-00002"};
  }
  const std::string prefix = "ckpt-" + std::to_string(version);
  return {"checkpoint", prefix + ".index", prefix + ".data-00000-of-00001"};
}

std::set<std::string> NamesIn(const fs::path& folder) {
  std::set<std::string> names;
  for (const auto& entry : fs::directory_iterator(folder)) names.insert(entry.path().filename());
  return names;
}

void EmptyFolder(const fs::path& folder) {
  for (const std::string& name : NamesIn(folder)) fs::remove_all(folder / name);
}

}  // namespace opdock::testing
