// Following a path one name at a time, while holding each folder open. Where the walk ends is
// therefore known for sure, and a link that changes meanwhile cannot lead what is opened elsewhere.
#pragma once

#include <filesystem>
#include <vector>

namespace opdock::internal {

class PathWalk {
 public:
  // Follows every link, the last too. Past a name that does not exist, it goes by the spelling.
  explicit PathWalk(const std::filesystem::path& path);
  PathWalk(const PathWalk&) = delete;
  PathWalk& operator=(const PathWalk&) = delete;
  ~PathWalk();

  // These three are absolute, and have no link among their folders.
  // What the path's last name stands for, which may be a link.
  const std::filesystem::path& entry() const { return entry_; }
  // Where the path leads.
  const std::filesystem::path& target() const { return target_; }
  // Each link that was followed.
  const std::vector<std::filesystem::path>& links() const { return links_; }

  // These give a new descriptor, or errno negated.
  int OpenTarget(int flags) const;
  int OpenFolderOfEntry() const;

 private:
  struct Level {
    std::string name;
    int folder;  // a descriptor, or errno negated if this is no folder that can be entered
  };

  void Follow(const std::filesystem::path& path);
  void Enter(const std::string& name);
  void Restart(int folder, std::filesystem::path path);
  void Pop();

  std::vector<Level> levels_;  // from where the walk started to `target_`
  std::filesystem::path entry_;
  std::filesystem::path target_;
  std::vector<std::filesystem::path> links_;
  int folder_of_entry_ = -1;
  int error_ = 0;  // the first that the system's own walk would have met
};

// A descriptor as it is, and -1 as errno negated.
int DescriptorOrError(int result);

}  // namespace opdock::internal
