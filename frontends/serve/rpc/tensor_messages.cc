#include "serve/rpc/tensor_messages.h"

#include <google/protobuf/io/coded_stream.h>

#include "opdock_serving.pb.h"
#include "serve/core/status.h"
#include "serve/core/tensors.h"

namespace opdock::serve {
namespace {

// Calls `visit` with the list that suits a dtype of numbers, and with a value of the type in which
// a tensor stores the list's items.
template <class Visitor>
void VisitList(wire::Tensor& message, DType dtype, const Visitor& visit) {
  using enum DType;
  switch (dtype) {
    case kFloat32: return visit(*message.mutable_floats(), float{});
    case kFloat64: return visit(*message.mutable_doubles(), double{});
    case kComplex64: return visit(*message.mutable_complex_floats(), float{});
    case kComplex128: return visit(*message.mutable_complex_doubles(), double{});
    case kFloat16:
    case kBFloat16: return visit(*message.mutable_halves(), uint16_t{});
    case kBool: return visit(*message.mutable_bools(), bool{});
    case kInt64: return visit(*message.mutable_int64s(), int64_t{});
    case kUInt32: return visit(*message.mutable_uint32s(), uint32_t{});
    case kUInt64: return visit(*message.mutable_uint64s(), uint64_t{});
    case kInt32:
    case kQInt32: return visit(*message.mutable_ints(), int32_t{});
    case kInt16:
    case kQInt16: return visit(*message.mutable_ints(), int16_t{});
    case kUInt16:
    case kQUInt16: return visit(*message.mutable_ints(), uint16_t{});
    case kInt8:
    case kQInt8:
    case kInt4: return visit(*message.mutable_ints(), int8_t{});
    case kUInt8:
    case kQUInt8:
    case kUInt4: return visit(*message.mutable_ints(), uint8_t{});
    default: return visit(*message.mutable_float8s(), char{});
  }
}

class TensorReader {
 public:
  TensorReader(wire::Tensor& message, int64_t& spare_bytes)
      : message_(message), dtype_(DType{message.dtype()}), spare_bytes_(spare_bytes) {}

  Tensor Read() {
    if (SizeOf(dtype_) == 0 || IsHandle(dtype_)) {
      Refuse("dtype {} ({}) cannot be sent", message_.dtype(), NameOf(dtype_));
    }
    ReadShape();
    if (dtype_ == DType::kString) return ReadStrings();
    if (!message_.content().empty()) return ReadContent();
    Tensor tensor;
    VisitList(message_, dtype_, [&]<class Stored>(const auto& list, Stored /*type*/) {
      tensor = ReadList<Stored>(list);
    });
    return tensor;
  }

 private:
  void ReadShape() {
    constexpr int64_t kMostElements = int64_t{1} << 40;
    if (message_.shape().unknown_rank() || message_.shape().dim_size() > Tensor::kMaxRank) {
      Refuse("its rank must be known, and at most {}", Tensor::kMaxRank);
    }
    std::vector<int64_t> dims;
    for (const wire::Shape::Dim& dim : message_.shape().dim()) dims.push_back(dim.size());
    shape_ = dims;
    int64_t extent = 1;  // as if no size were 0
    for (const int64_t size : dims) {
      if (size < 0 || size > kMostElements / extent) {
        Refuse("its shape {} has a size that is negative or too large", shape_.ToString());
      }
      extent *= std::max<int64_t>(size, 1);
      count_ *= size;
    }
  }

  // Each element that the list lacks takes `element_bytes`.
  void AdmitList(int64_t elements, size_t element_bytes) {
    if (elements > count_) {
      Refuse("it has {} values, but its shape {} takes {}", elements, shape_.ToString(), count_);
    }
    const auto price = static_cast<int64_t>(element_bytes);
    if (count_ - elements > spare_bytes_ / price) {
      Fail(Code::kResourceExhausted,
           "filling its shape {} would take more memory than --max_request_bytes allows",
           shape_.ToString());
    }
    spare_bytes_ -= (count_ - elements) * price;
  }

  template <class Stored, class List>
  Tensor ReadList(const List& list) {
    const auto width = static_cast<int64_t>(SizeOf(dtype_) / sizeof(Stored));
    const auto given = static_cast<int64_t>(list.size());
    if (given % width != 0) Refuse("its last complex number lacks the imaginary part");
    AdmitList(given / width, SizeOf(dtype_));
    if (given == 0) return Tensor::Zeros(dtype_, shape_);
    Tensor tensor(dtype_, shape_);
    auto* const items = reinterpret_cast<Stored*>(tensor.mutable_bytes().data());
    std::copy(list.begin(), list.end(), items);
    for (int64_t i = given; i < count_ * width; ++i) items[i] = items[i - width];
    return tensor;
  }

  Tensor ReadContent() {
    std::string& content = *message_.mutable_content();
    if (content.size() != count_ * SizeOf(dtype_)) {
      Refuse("{} bytes are not the content of a {}{} tensor", content.size(), NameOf(dtype_),
             shape_.ToString());
    }
    if (dtype_ == DType::kBool) {
      for (char& byte : content) byte = static_cast<char>(byte != 0);
    }
    return TensorOfElements(dtype_, shape_, std::as_bytes(std::span(content)));
  }

  // Packed strings are all their lengths as varints, and then all their bytes.
  std::vector<String> UnpackStrings() const {
    std::string_view content = message_.content();
    google::protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(content.data()),
                                                 static_cast<int>(content.size()));
    std::vector<uint32_t> sizes;
    while (std::ssize(sizes) < count_) {
      if (!input.ReadVarint32(&sizes.emplace_back())) Refuse("its content is cut short");
    }
    content.remove_prefix(input.CurrentPosition());
    std::vector<String> strings;
    for (const uint32_t size : sizes) {
      if (size > content.size()) Refuse("its content is cut short");
      strings.emplace_back(content.substr(0, size));
      content.remove_prefix(size);
    }
    return strings;
  }

  Tensor ReadStrings() {
    if (!message_.content().empty()) return Tensor::Of(shape_, UnpackStrings());
    std::vector<String> strings;
    for (const std::string& text : message_.strings()) strings.emplace_back(text);
    const String last = strings.empty() ? String("") : strings.back();
    AdmitList(std::ssize(strings), sizeof(String) + last.view().size());
    strings.resize(count_, last);
    return Tensor::Of(shape_, strings);
  }

  wire::Tensor& message_;
  const DType dtype_;
  int64_t& spare_bytes_;
  Shape shape_;
  int64_t count_ = 1;
};

}  // namespace

Tensor ReadTensor(wire::Tensor& message, int64_t& spare_bytes) {
  return TensorReader(message, spare_bytes).Read();
}

void WriteTensor(const Tensor& tensor, bool as_content, wire::Tensor& message) {
  message.set_dtype(static_cast<int32_t>(tensor.dtype()));
  wire::Shape& shape = *message.mutable_shape();
  for (const int64_t size : tensor.dims()) shape.add_dim()->set_size(size);
  const std::span<const std::byte> bytes = tensor.bytes();
  if (tensor.dtype() == DType::kString) {
    for (const std::string_view text : tensor.values<String>()) {
      message.add_strings(text.data(), text.size());
    }
  } else if (as_content) {
    message.set_content(bytes.data(), bytes.size());
  } else {
    VisitList(message, tensor.dtype(), [&]<class Stored>(auto& list, Stored /*type*/) {
      const auto* items = reinterpret_cast<const Stored*>(bytes.data());
      list = {items, items + bytes.size() / sizeof(Stored)};
    });
  }
}

}  // namespace opdock::serve
