#include "device/libraries.h"

#include <dlfcn.h>
#include <glob.h>

#include <opdock/plugin/error.hpp>

#include <algorithm>
#include <cstdlib>

namespace gpu {
namespace {

// It is never closed: the driver keeps pointers into it.
class Library {
 public:
  Library(const char* title, const char* option, const std::string& soname, const std::string& file)
      : title_(title) {
    if (Open(file.empty() ? soname : file)) return;
    const std::string reason = dlerror();
    if (const char* path = secure_getenv("PATH"); file.empty() && path != nullptr) {
      for (const std::string& candidate : FindInWheels(soname, path)) {
        if (Open(candidate)) return;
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
  bool Open(const std::string& file) {
    handle_ = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    return handle_ != nullptr;
  }

  const char* title_;
  void* handle_ = nullptr;
};

}  // namespace

std::vector<std::string> FindInWheels(const std::string& name, std::string_view search_path) {
  std::vector<std::string> found;
  while (!search_path.empty()) {
    const std::string_view folder = search_path.substr(0, search_path.find(':'));
    search_path.remove_prefix(std::min(folder.size() + 1, search_path.size()));
    if (!folder.starts_with('/')) continue;  // never from the working directory
    const std::string pattern = od::Text(folder, "/../lib/python3*/*-packages/nvidia/*/lib/", name);
    glob_t matches{};
    if (glob(pattern.c_str(), 0, nullptr, &matches) == 0) {
      found.insert(found.end(), matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
    }
    globfree(&matches);
  }
  return found;
}

#define OD_FIND_FUNCTION(name) library.Find(#name, name);

Blas::Blas(const std::string& file) {
  const Library library("cuBLAS", "cublas", od::Text("libcublas.so.", CUBLAS_VER_MAJOR), file);
  OD_CUBLAS_FUNCTIONS(OD_FIND_FUNCTION)
}

Dnn::Dnn(const std::string& file) {
  const Library library("cuDNN", "cudnn", od::Text("libcudnn.so.", CUDNN_MAJOR), file);
  OD_CUDNN_FUNCTIONS(OD_FIND_FUNCTION)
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
  od::Fail(is_full ? OD_RESOURCE_EXHAUSTED : OD_INTERNAL, "cuDNN could not ", action, ": ",
           cudnnGetErrorString(status));
}

}  // namespace gpu
