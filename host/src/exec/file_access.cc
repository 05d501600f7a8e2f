#include "exec/file_access.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>

#include "base/errors.h"
#include "exec/session_state.h"

namespace opdock::internal {
namespace {

namespace fs = std::filesystem;

bool IsInside(const fs::path& place, const fs::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, place).in1 == folder.end();
}

bool IsListed(const fs::path& place, const std::optional<std::vector<fs::path>>& folders) {
  return folders && std::ranges::any_of(*folders, [&](const fs::path& folder) {
           return !folder.empty() && IsInside(place, PathWalk(folder).target());
         });
}

// Whether `place` is `prefix` followed by an ending that fits one of the shell patterns.
bool Extends(const fs::path& place, const fs::path& prefix,
             std::initializer_list<const char*> endings) {
  if (prefix.empty() || !place.native().starts_with(prefix.native())) return false;
  const char* ending = place.c_str() + prefix.native().size();
  return std::ranges::any_of(
      endings, [&](const char* pattern) { return fnmatch(pattern, ending, FNM_PATHNAME) == 0; });
}

// A V1 file or one of its shards, a pattern of those, or a file of a V2 checkpoint.
bool IsCheckpointFile(const fs::path& place, const fs::path& prefix) {
  return Extends(place, prefix, {"", ".index", "-[0-9?]*-of-[0-9]*", ".data-[0-9]*-of-[0-9]*"});
}

// What a save needs besides: the folder, drafts there, and the folder in which TensorFlow's savers
// gather shards.
bool IsUsedBySave(const fs::path& place, const fs::path& prefix) {
  const fs::path folder = prefix.parent_path();
  return IsCheckpointFile(place, prefix) || place == folder ||
         Extends(place, folder / ".opdock-", {"*.draft"}) ||
         Extends(place, prefix, {"_temp", "_temp/*", "_temp_[0-9a-f]*", "_temp_[0-9a-f]*/*"});
}

// A prefix is only the start of names, so no link is followed for its last part.
fs::path ResolvePrefix(const fs::path& prefix) {
  return PathWalk(prefix.parent_path() / "").target() / prefix.filename();
}

int OpenFreely(const fs::path& path, int flags) {
  return DescriptorOrError(TEMP_FAILURE_RETRY(open(path.c_str(), flags | O_CLOEXEC, DEFFILEMODE)));
}

bool Writes(int open_flags) { return (open_flags & (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC)) != 0; }

FileRules RulesFor(RunContext& run, const Step& step, const char* path, bool writes) {
  if (run.probe != nullptr && writes) {
    Fail(Code::kPermissionDenied, "a comparison may not write {}", path);
  }
  bool is_from_model = step.node->is_from_model;
  if (step.fusion != nullptr) {
    for (const Fusion::Part& part : step.fusion->parts) is_from_model |= part.node->is_from_model;
  }
  const ModelFiles* model = nullptr;
  if (is_from_model) model = &run.session.graph().library.model_files;
  return {run.plans.generation()->config().files, model, step.node->op->abi.flags, run.fed_paths};
}

}  // namespace

const std::unordered_set<std::string_view>& FedPaths::For(bool writes) {
  if (sets_ == nullptr) {
    sets_ = std::make_unique<Sets>();
    for (const Feed& feed : feeds_) {
      if (feed.value.dtype() != DType::kString || feed.paths == PathUse::kNone) continue;
      for (const std::string_view text : feed.value.values<String>()) {
        if (text.empty() || text.size() >= PATH_MAX || text.find('\0') != text.npos) continue;
        sets_->to_read.insert(text);
        if (feed.paths == PathUse::kReadAndSave) sets_->to_save.insert(text);
      }
    }
  }
  return writes ? sets_->to_save : sets_->to_read;
}

void FileRules::Check(const std::string& path, bool writes) const {
  if (IsFree(path, writes)) return;
  const PathWalk walk(path);
  // A model's save ops replace a link, and do not write through it.
  const bool replaces = writes && !config_.is_set() && MayWrite(walk.entry());
  if (replaces || (writes ? MayWrite(walk.target()) : MayRead(path, walk))) return;
  Refuse(path, walk.target(), writes);
}

int FileRules::Open(const std::string& path, int flags) const {
  const bool writes = Writes(flags);
  if (IsFree(path, writes)) return OpenFreely(path, flags);
  const PathWalk walk(path);
  const bool is_allowed = writes ? MayWrite(walk.target()) : MayRead(path, walk);
  if (!is_allowed) Refuse(path, walk.target(), writes);
  return walk.OpenTarget(flags);
}

int FileRules::OpenFolderOf(const std::string& path) const {
  if (IsFree(path, /*writes=*/true)) {
    return OpenFreely(fs::path(path).parent_path() / ".", O_PATH | O_DIRECTORY);
  }
  const PathWalk walk(path);
  if (!MayWrite(walk.entry())) Refuse(path, walk.entry(), /*writes=*/true);
  return walk.OpenFolderOfEntry();
}

// Whether it is allowed wherever it leads.
bool FileRules::IsFree(const std::string& path, bool writes) const {
  if (config_.is_set()) return false;
  return model_ == nullptr || (!writes && fed_.For(/*writes=*/false).contains(path));
}

bool FileRules::MayRead(const std::string& path, const PathWalk& walk) const {
  if (config_.is_set()) return IsListed(walk.target(), config_.read) || MayWrite(walk.target());
  if (IsModelsOwn(walk) || MayWrite(walk.entry())) return true;
  if ((op_flags_ & OD_OP_RESTORES) == 0) return false;
  return std::ranges::any_of(fed_.For(/*writes=*/false), [&](std::string_view fed) {
    // A V1 checkpoint may be named by a pattern.
    return fnmatch(std::string(fed).c_str(), path.c_str(), FNM_PATHNAME) == 0 ||
           IsCheckpointFile(walk.entry(), ResolvePrefix(fed));
  });
}

bool FileRules::MayWrite(const fs::path& place) const {
  if (config_.is_set()) return IsListed(place, config_.write);
  if ((op_flags_ & OD_OP_SAVES) == 0) return false;
  return std::ranges::any_of(fed_.For(/*writes=*/true), [&](std::string_view fed) {
    return IsUsedBySave(place, ResolvePrefix(fed));
  });
}

bool FileRules::IsModelsOwn(const PathWalk& walk) const {
  const auto is_own = [&](const fs::path& place) {
    return IsCheckpointFile(place, model_->own_checkpoint) ||
           std::ranges::any_of(model_->own_folders,
                               [&](const fs::path& folder) { return IsInside(place, folder); });
  };
  if (is_own(walk.target())) return true;
  // Hugging Face's cache makes each of a model's files a link into one folder of blobs.
  return std::ranges::any_of(walk.links(), is_own) &&
         (IsInside(walk.target(), model_->folder) || IsInside(walk.target(), model_->graph_folder));
}

void FileRules::Refuse(const std::string& path, const fs::path& place, bool writes) const {
  const char* verb = writes ? "write" : "read";
  if (config_.is_set()) {
    Fail(Code::kPermissionDenied,
         "ops may not {0} '{1}': it leads outside the folders that `{0}` lists under [files] in "
         "the config. To allow it, add {2:?} there",
         verb, path, place.parent_path().string());
  }
  // The table replaces the model's default, so it must list the model's own files too.
  std::vector<std::string> read;
  std::vector<std::string> write;
  if (!model_->folder.empty()) read.push_back(model_->folder);
  if (model_->graph_folder != model_->folder) read.push_back(model_->graph_folder);
  std::string_view rule = "it reads only its own variables and assets, and paths that you feed";
  if (writes) {
    rule = "only its save ops write, and only under a prefix that you feed";
    write.push_back(place.parent_path());
  } else {
    read.push_back(place.parent_path());
  }
  Fail(Code::kPermissionDenied,
       "a loaded model may not {} '{}': {}. If you trust it, put this in the config, and "
       "add the folders of any checkpoints and paths that you name:\n"
       "[files]\nread = {}\nwrite = {}",
       verb, path, rule, read, write);
}

void AddFileEntries(od_host& host) {
  host.check_file_access = [](od_call* raw, const char* path, int32_t writes) {
    return Guard([&] {
      const Call& call = Call::Of(raw);
      RulesFor(*call.run_, *call.step_, path, writes != 0).Check(path, writes != 0);
    });
  };
  host.open_file = [](od_call* raw, const char* path, int32_t flags, int32_t* out_descriptor) {
    return Guard([&] {
      const Call& call = Call::Of(raw);
      *out_descriptor = RulesFor(*call.run_, *call.step_, path, Writes(flags)).Open(path, flags);
    });
  };
  host.open_folder_of = [](od_call* raw, const char* path, int32_t* out_descriptor) {
    return Guard([&] {
      const Call& call = Call::Of(raw);
      *out_descriptor = RulesFor(*call.run_, *call.step_, path, /*writes=*/true).OpenFolderOf(path);
    });
  };
}

}  // namespace opdock::internal
