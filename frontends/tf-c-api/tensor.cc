// TF_Tensor and TF_TString.

#include <cstdlib>

#include "handles.h"

namespace {

using opdock::DType;
using opdock::Tensor;

enum Form : uint8_t { kSmall = 0, kLarge = 1, kOffset = 2, kView = 3 };
constexpr unsigned kFormBits = 2;

Form FormOf(const TF_TString& string) { return static_cast<Form>(string.small.tagged_size & 3U); }

std::string_view TextOf(const TF_TString& string) {
  switch (FormOf(string)) {
    case kSmall: return {string.small.text, size_t{string.small.tagged_size} >> kFormBits};
    case kLarge: return {string.large.text, string.large.tagged_size >> kFormBits};
    case kOffset:
      return {reinterpret_cast<const char*>(&string) + string.offset.distance,
              string.offset.tagged_size >> kFormBits};
    default: return {string.view.text, string.view.tagged_size >> kFormBits};
  }
}

void Clear(TF_TString& string) {
  if (FormOf(string) == kLarge) std::free(string.large.text);
  string = {};
}

}  // namespace

TF_Tensor::TF_Tensor(Tensor source) : value(std::move(source)) {
  if (value.dtype() != DType::kString) return;
  strings.reserve(value.size());
  for (const std::string_view text : value.values<opdock::String>()) {
    strings.push_back({.view = {text.size() << kFormBits | kView, text.data()}});
  }
}

TF_Tensor::~TF_Tensor() {
  for (TF_TString& string : strings) Clear(string);
}

Tensor TF_Tensor::Current() const {
  if (value.dtype() != DType::kString || data == nullptr) return value;
  std::vector<opdock::String> texts(strings.size());
  std::ranges::transform(strings, texts.begin(), TextOf);
  return Tensor::Of(value.shape(), texts);
}

extern "C" {

void TF_StringInit(TF_TString* string) { *string = {}; }
void TF_StringDealloc(TF_TString* string) { Clear(*string); }
const char* TF_StringGetDataPointer(const TF_TString* string) { return TextOf(*string).data(); }
size_t TF_StringGetSize(const TF_TString* string) { return TextOf(*string).size(); }

void TF_StringCopy(TF_TString* string, const char* text, size_t size) {
  TF_TString copy{};
  char* target = copy.small.text;
  if (size < sizeof copy.small.text) {
    copy.small.tagged_size = static_cast<uint8_t>(size << kFormBits | kSmall);
  } else {
    target = static_cast<char*>(std::malloc(size + 1));
    if (target == nullptr) throw std::bad_alloc();
    copy.large = {size << kFormBits | kLarge, size, target};
  }
  *std::copy_n(text, size, target) = '\0';
  Clear(*string);
  *string = copy;
}

// Gives null for a bad shape or dtype, or a length that is too short.
TF_Tensor* TF_AllocateTensor(int dtype, const int64_t* dims, int rank, size_t length) {
  TF_Status ignored;
  return opdock::tf::Guard(&ignored, [&]() -> TF_Tensor* {
    if (rank < 0) return nullptr;
    Tensor value(DType{dtype}, std::span(dims, rank));
    if (value.dtype() != DType::kString && length < value.bytes().size()) return nullptr;
    return new TF_Tensor(std::move(value));
  });
}

void TF_DeleteTensor(TF_Tensor* tensor) { delete tensor; }
int TF_TensorType(const TF_Tensor* tensor) { return static_cast<int>(tensor->value.dtype()); }
int TF_NumDims(const TF_Tensor* tensor) { return tensor->value.rank(); }
int64_t TF_TensorElementCount(const TF_Tensor* tensor) { return tensor->value.size(); }

int64_t TF_Dim(const TF_Tensor* tensor, int axis) {
  return axis >= 0 && axis < tensor->value.rank() ? tensor->value.dims()[axis] : -1;
}

size_t TF_TensorByteSize(const TF_Tensor* tensor) {
  if (tensor->value.dtype() == DType::kString) return tensor->strings.size() * sizeof(TF_TString);
  return tensor->value.bytes().size();
}

// The program may write through the result, so a value that a variable shares is copied first.
void* TF_TensorData(TF_Tensor* tensor) {
  TF_Status ignored;
  opdock::tf::Guard(&ignored, [&] {
    std::call_once(tensor->is_exposed, [&] {
      tensor->data = tensor->value.dtype() == DType::kString
                         ? static_cast<void*>(tensor->strings.data())
                         : tensor->value.mutable_bytes().data();
    });
  });
  return tensor->data;
}

}  // extern "C"
