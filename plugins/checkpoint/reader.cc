#include "reader.h"

#include "file_system.h"
#include "v1/slice_file.h"
#include "v2/bundle.h"

namespace checkpoint {
namespace {

std::vector<std::string> MatchV1(const od::Call& call, const std::string& pattern) {
  call.CheckFileAccess(pattern, od::Access::kRead);
  return fs::KindOf(pattern) == fs::Kind::kAbsent ? fs::Match(call, pattern) : std::vector{pattern};
}

std::unique_ptr<Reader> OpenV1Files(const od::Call& call, const std::string& pattern,
                                    std::vector<std::string> files) {
  if (fs::KindOf(pattern) == fs::Kind::kFolder) {
    std::vector<std::string> indexes = fs::List(pattern);
    std::erase_if(indexes, [](const std::string& name) { return !name.ends_with(".index"); });
    std::ranges::sort(indexes);
    od::Fail(OD_FAILED_PRECONDITION, pattern, " is a folder; name a checkpoint in it",
             indexes.empty()
                 ? ""
                 : ", such as " + PrefixOf(pattern + "/" + indexes.back()).value_or(""));
  }
  try {
    return ReadSliceFiles(call, pattern, std::move(files));
  } catch (const od::Error&) {
    RequirePrefix(pattern);
    throw;
  }
}

}  // namespace

std::unique_ptr<Reader> OpenCheckpoint(const od::Call& call, const std::string& path) {
  call.CheckFileAccess(IndexPath(path), od::Access::kRead);
  if (HasIndex(path)) return ReadBundle(call, path);
  std::vector<std::string> files = MatchV1(call, path);
  if (files.empty()) {
    od::Fail(OD_NOT_FOUND, "there is no checkpoint at ", path, ": ", IndexPath(path),
             " does not exist, and no V1 file matches");
  }
  return OpenV1Files(call, path, std::move(files));
}

std::unique_ptr<Reader> OpenV1(const od::Call& call, const std::string& pattern) {
  std::vector<std::string> files = MatchV1(call, pattern);
  if (files.empty()) {
    od::Fail(OD_NOT_FOUND, "no file matches ", pattern,
             HasIndex(pattern) ? "; it is a V2 checkpoint, which RestoreV2 reads" : "");
  }
  return OpenV1Files(call, pattern, std::move(files));
}

char* Allocate(const od::Call& call, const RestoreRequest& request, size_t index, od::Dims dims) {
  const od::Tensor tensor = request.temporary != nullptr
                                ? request.temporary->emplace(call.Temporary(request.dtype, dims))
                                : call.Output(static_cast<int>(index), dims);
  return static_cast<char*>(tensor.raw()->data);
}

Slice SelectSlice(const Layout& stored, const RestoreRequest& request, const Subject& subject) {
  if (stored.dtype != request.dtype) {
    subject.Fail(OD_INVALID_ARGUMENT, "it is stored as ", od::NameOf(stored.dtype), ", not as ",
                 od::NameOf(request.dtype), "; restore it as that, and then cast it");
  }
  if (!od::IsDType(stored.dtype) || stored.dtype == OD_VARIANT || stored.dtype == OD_RESOURCE) {
    subject.Fail(OD_UNIMPLEMENTED, "its dtype, ", od::NameOf(stored.dtype), " (number ",
                 stored.dtype, "), cannot be read");
  }
  auto [shape, wanted] = request.spec.empty() ? SliceSpec{stored.shape, WholeOf(stored.shape)}
                                              : ParseSliceSpec(request.spec, subject);
  if (!od::SameDims(shape, stored.shape)) {
    subject.Fail(OD_INVALID_ARGUMENT, "it has shape ", stored.shape, ", but the slice '",
                 request.spec, "' is of shape ", shape);
  }
  stored.RequireDisjoint(OD_DATA_LOSS, subject);
  int64_t covered = 0;
  for (const Slice& slice : stored.slices) covered += CommonCount(slice, wanted);
  if (covered != CountOf(wanted)) {
    subject.Fail(OD_INVALID_ARGUMENT, "its stored slices hold only ", covered, " of the ",
                 CountOf(wanted), " elements wanted; a shard may be missing");
  }
  return std::move(wanted);
}

}  // namespace checkpoint
