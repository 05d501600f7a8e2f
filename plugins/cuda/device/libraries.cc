#include "device/libraries.h"

#include <dlfcn.h>
#include <fnmatch.h>

#include <opdock/plugin/error.hpp>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <sstream>
#include <utility>

namespace gpu {
namespace {

namespace fs = std::filesystem;

// What lies under `folder` at a path whose parts match these patterns.
std::vector<fs::path> Match(const fs::path& folder, std::initializer_list<std::string> patterns) {
  std::vector<fs::path> found = {folder};
  for (const std::string& pattern : patterns) {
    for (const fs::path& parent : std::exchange(found, {})) {
      std::error_code unreadable;
      for (const fs::path& child : fs::directory_iterator(parent, unreadable)) {
        if (fnmatch(pattern.c_str(), child.filename().c_str(), 0) == 0) found.push_back(child);
      }
    }
  }
  std::ranges::sort(found);
  return found;
}

void* Open(const fs::path& file) { return dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL); }

// cuDNN opens NVRTC by name, and NVRTC its builtins, for which the wheels give no search path. A
// library that is loaded already is found all the same.
void PreloadNvrtc(const fs::path& wheels) {
  for (const char* name : {"libnvrtc-builtins.so.", "libnvrtc.so."}) {
    for (const fs::path& file :
         Match(wheels, {"*", "lib", od::Text(name, CUDART_VERSION / 1000, "*")})) {
      if (Open(file) != nullptr) break;
    }
  }
}

// It is never closed: the driver keeps pointers into it.
class Library {
 public:
  Library(const char* title, const char* option, const std::string& soname, const std::string& file)
      : title_(title), handle_(Open(file.empty() ? soname : file)) {
    if (handle_ != nullptr) return;
    const std::string reason = dlerror();
    for (const fs::path& wheels : file.empty() ? FindWheelFolders() : std::vector<fs::path>()) {
      for (const fs::path& candidate : Match(wheels, {"*", "lib", soname})) {
        handle_ = Open(candidate);
        if (handle_ != nullptr) return;
      }
    }
    od::Fail(OD_UNAVAILABLE, title, " did not load (", reason,
             "); install it, or give the path of ", soname, " in the option '", option, "'");
  }

  template <class Function>
  void Find(const char* name, Function& function) const {
    function = reinterpret_cast<Function>(dlsym(handle_, name));
    if (function == nullptr) od::Fail(OD_UNAVAILABLE, "this ", title_, " lacks ", name);
  }

 private:
  const char* title_;
  void* handle_;
};

std::string Variable(const char* name) {
  const char* value = secure_getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

std::vector<fs::path> FindWheelFolders() {
  // A virtual environment is known by the path under which its Python was started.
  std::error_code error;
  std::vector<fs::path> pythons;
  if (const fs::path program = program_invocation_name; program.has_parent_path())
    pythons.push_back(fs::absolute(program, error));
  for (const char* name : {"VIRTUAL_ENV", "CONDA_PREFIX"})
    pythons.push_back(fs::path(Variable(name)) / "bin/python3");
  std::istringstream path(Variable("PATH"));
  for (std::string folder; std::getline(path, folder, ':');)
    pythons.push_back(fs::path(folder) / "python3");

  std::vector<fs::path> folders;
  for (const fs::path& python : pythons) {
    if (!python.is_absolute()) continue;  // never from the working directory
    for (const fs::path& program : {python, fs::weakly_canonical(python, error)}) {
      const fs::path prefix = program.parent_path().parent_path();
      if (prefix.empty()) continue;
      std::ranges::copy(Match(prefix / "lib", {"python3*", "*-packages", "nvidia"}),
                        std::back_inserter(folders));
    }
  }
  return folders;
}

#define OD_FIND_FUNCTION(name) library.Find(#name, name);

Blas::Blas(const std::string& file) {
  const Library library("cuBLAS", "cublas", od::Text("libcublas.so.", CUBLAS_VER_MAJOR), file);
  OD_CUBLAS_FUNCTIONS(OD_FIND_FUNCTION)
}

Dnn::Dnn(const std::string& file) {
  const Library library("cuDNN", "cudnn", od::Text("libcudnn.so.", CUDNN_MAJOR), file);
  OD_CUDNN_FUNCTIONS(OD_FIND_FUNCTION)
  Dl_info info{};
  dladdr(reinterpret_cast<void*>(cudnnCreate), &info);
  const fs::path wheels = fs::path(info.dli_fname).parent_path().parent_path().parent_path();
  if (wheels.filename() == "nvidia") PreloadNvrtc(wheels);
}

void Blas::Check(cublasStatus_t status, const char* action) const {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  od::Fail(status == CUBLAS_STATUS_ALLOC_FAILED ? OD_RESOURCE_EXHAUSTED : OD_INTERNAL,
           "cuBLAS could not ", action, ": ", cublasGetStatusString(status));
}

void Dnn::Check(cudnnStatus_t status, const char* action) const {
  if (status == CUDNN_STATUS_SUCCESS) return;
  const bool is_full = status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED ||
                       status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED;
  std::array<char, 512> detail{};
  cudnnGetLastErrorString(detail.data(), detail.size());
  od::Fail(is_full ? OD_RESOURCE_EXHAUSTED : OD_INTERNAL, "cuDNN could not ", action, ": ",
           cudnnGetErrorString(status), detail[0] != 0 ? ": " : "", detail.data());
}

}  // namespace gpu
