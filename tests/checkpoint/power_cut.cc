#include "checkpoint/power_cut.h"

#include <sys/stat.h>

#include "checkpoint/store.h"

namespace opdock::testing {
namespace {

ino_t InodeOf(const std::filesystem::path& path) {
  struct stat status{};
  EXPECT_EQ(stat(path.c_str(), &status), 0) << path;
  return status.st_ino;
}

}  // namespace

PowerCut::PowerCut(std::filesystem::path folder) : folder_(std::move(folder)) {
  Observe({"flush", folder_});
  for (const std::string& name : NamesIn(folder_)) Observe({"flush", folder_ / name});
}

void PowerCut::NoteChange() {
  Names now;
  Names change;
  for (const std::string& name : NamesIn(folder_)) {
    const ino_t inode = now[name] = InodeOf(folder_ / name);
    open_files_.try_emplace(inode, folder_ / name);
    if (!names_.contains(name) || names_[name] != inode) change[name] = inode;
  }
  for (const auto& [name, inode] : names_) {
    if (!now.contains(name)) change[name] = 0;
  }
  if (!change.empty()) changes_.push_back(change);
  names_ = now;
}

void PowerCut::Observe(const FileOperation& operation) {
  NoteChange();
  if (operation.name != "flush") return;
  if (operation.path == folder_) {
    flushed_names_ = names_;
    changes_.clear();
  } else {
    flushed_contents_[InodeOf(operation.path)] = ReadFile(operation.path);
  }
}

std::set<PowerCut::Image> PowerCut::Images() {
  NoteChange();
  Image after_kill;
  for (const auto& [name, inode] : names_) after_kill[name] = ReadFile(folder_ / name);
  std::set<Image> images = {after_kill};
  for (size_t subset = 0; subset < size_t{1} << changes_.size(); ++subset) {
    Names names = flushed_names_;
    for (size_t i = 0; i < changes_.size(); ++i) {
      if ((subset >> i & 1U) == 0) continue;
      for (const auto& [name, inode] : changes_[i]) names[name] = inode;
    }
    Image image;
    for (const auto& [name, inode] : names) {
      if (inode != 0) image[name] = flushed_contents_[inode];
    }
    images.insert(image);
  }
  return images;
}

}  // namespace opdock::testing
