#include "npz.h"

#include <minizip/unzip.h>
#include <minizip/zip.h>

#include "io/files.h"
#include "io/npy.h"

namespace opdock::cli {
namespace {

constexpr std::string_view kSuffix = ".npy";
constexpr unsigned kBlock = 1U << 20U;

void Require(bool condition, Code code, const char* problem) {
  if (!condition) throw Error(code, problem);
}

// It grows with the bytes that arrive, whatever size the archive claims.
std::string ReadMember(unzFile archive) {
  constexpr const char* kDamaged = "it is damaged; write it again with np.savez";
  Require(unzOpenCurrentFile(archive) == UNZ_OK, Code::kDataLoss, kDamaged);
  std::string content;
  for (int count = 1; count > 0;) {
    const size_t size = content.size();
    content.resize(size + kBlock);
    count = unzReadCurrentFile(archive, &content[size], kBlock);
    Require(count >= 0, Code::kDataLoss, kDamaged);
    content.resize(size + count);
  }
  Require(unzCloseCurrentFile(archive) == UNZ_OK, Code::kDataLoss, kDamaged);
  return content;
}

void WriteArchive(const DraftFile& draft, std::span<const std::string> names,
                  std::span<const Tensor> tensors) try {
  const auto require = [](bool condition) {
    Require(condition, Code::kFailedPrecondition,
            "it cannot be written; check its folder and the free space");
  };
  const auto close = [](zipFile file) { return zipClose(file, nullptr); };
  std::unique_ptr<void, decltype(close)> archive(
      zipOpen64(draft.path().c_str(), APPEND_STATUS_CREATE));
  require(archive != nullptr);
  for (size_t i = 0; i < names.size(); ++i) {
    const std::string content = io::FormatNpy(tensors[i]);
    const std::string member = names[i] + std::string(kSuffix);
    require(zipOpenNewFileInZip64(archive.get(), member.c_str(), nullptr, nullptr, 0, nullptr, 0,
                                  nullptr, /*method=*/0, /*level=*/0, /*zip64=*/1) == ZIP_OK);
    for (size_t at = 0; at < content.size(); at += kBlock)
      require(zipWriteInFileInZip(archive.get(), &content[at],
                                  std::min<size_t>(kBlock, content.size() - at)) == ZIP_OK);
    require(zipCloseFileInZip(archive.get()) == ZIP_OK);
  }
  require(close(archive.release()) == ZIP_OK);
} catch (const Error& error) {
  io::RethrowFor(draft.target(), error);
}

}  // namespace

std::map<std::string, Tensor> ReadNpz(const std::filesystem::path& path) try {
  Require(std::filesystem::exists(path), Code::kNotFound, "there is no such file");
  const std::unique_ptr<void, int (*)(unzFile)> archive(unzOpen64(path.c_str()), unzClose);
  Require(archive != nullptr, Code::kInvalidArgument,
          "it is no whole .npz file; write it with np.savez");
  std::map<std::string, Tensor> arrays;
  for (int status = unzGoToFirstFile(archive.get()); status != UNZ_END_OF_LIST_OF_FILE;
       status = unzGoToNextFile(archive.get())) {
    std::array<char, 4096> member{};
    Require(status == UNZ_OK &&
                unzGetCurrentFileInfo64(archive.get(), nullptr, member.data(), member.size() - 1,
                                        nullptr, 0, nullptr, 0) == UNZ_OK,
            Code::kDataLoss, "its index is damaged");
    std::string name = member.data();
    if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
    arrays[name] = io::ParseNpy(ReadMember(archive.get()));
  }
  return arrays;
} catch (const Error& error) {
  io::RethrowFor(path, error);
}

void WriteNpz(const std::filesystem::path& path, std::span<const std::string> names,
              std::span<const Tensor> tensors) {
  DraftFile draft(path);
  WriteArchive(draft, names, tensors);
  draft.Commit();
}

}  // namespace opdock::cli
