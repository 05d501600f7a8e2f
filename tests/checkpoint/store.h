// Numbered versions of one small model, saved in each of the ways that there are.
#pragma once

#include <opdock/log.h>
#include <opdock/train.h>

#include <set>

#include "support/support.h"

namespace opdock::testing {

enum class Way : uint8_t { kV2, kV1, kMerge, kSaver };
void PrintTo(Way way, std::ostream* out);

class Store {
 public:
  // Writers with different numbers may share a folder.
  Store(Way way, std::filesystem::path folder, int writer = 0);

  // Each version replaces the last. Versions start at 1.
  void Write(int version);
  // The version that a restore gives, or 0 if there is none. Throws if it gives a mixture.
  int Read();
  // What the folder should hold after a finished Write.
  std::set<std::string> FilesOf(int version) const;

 private:
  Way way_;
  std::filesystem::path folder_;
  Scope scope_;
  Session session_{scope_.graph()};
  train::Variables variables_;
  Output version_;
  std::vector<Operation> assignments_;
  std::vector<Operation> saves_;
  std::vector<Output> restored_;
  std::optional<train::Saver> saver_;
};

std::set<std::string> NamesIn(const std::filesystem::path& folder);
void EmptyFolder(const std::filesystem::path& folder);

// Collects the log while it lives.
struct CapturedLog {
  CapturedLog() {
    SetLogSink([this](LogLevel /*level*/, std::string_view line) { text += line; });
  }
  CapturedLog(const CapturedLog&) = delete;
  CapturedLog& operator=(const CapturedLog&) = delete;
  ~CapturedLog() { SetLogSink({}); }

  std::string text;
};

}  // namespace opdock::testing
