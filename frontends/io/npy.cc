#include "io/npy.h"

#include <fmt/format.h>
#include <opdock/plugin/narrow.hpp>

#include <charconv>
#include <cstring>
#include <map>

#include "io/elements.h"
#include "io/files.h"

namespace opdock::io {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kHeaderAlignment = 64;

const std::map<std::string_view, DType>& TypeCodes() {
  using enum DType;
  static const std::map<std::string_view, DType> kCodes = {
      {"f2", kFloat16}, {"f4", kFloat32}, {"f8", kFloat64},   {"i1", kInt8},        {"i2", kInt16},
      {"i4", kInt32},   {"i8", kInt64},   {"u1", kUInt8},     {"u2", kUInt16},      {"u4", kUInt32},
      {"u8", kUInt64},  {"b1", kBool},    {"c8", kComplex64}, {"c16", kComplex128},
  };
  return kCodes;
}

void Require(bool condition, std::string_view problem) {
  if (!condition) throw Error(Code::kInvalidArgument, std::string(problem));
}

struct Header {
  DType dtype = DType::kNone;
  size_t width = 0;  // of an element in the file
  bool is_big_endian = false;
  bool is_fortran = false;
  bool is_text = false;  // in UTF-32
  std::vector<int64_t> dims;
};

// The header is a Python dict. This gives the text after a key's colon.
std::string_view ValueOf(std::string_view dict, std::string_view key) {
  const size_t colon = dict.find(':', dict.find(key));
  Require(colon != std::string_view::npos, fmt::format("its header has no '{}'", key));
  return dict.substr(std::min(dict.size(), dict.find_first_not_of(' ', colon + 1)));
}

Header ParseHeader(std::string_view dict) {
  Header header;
  std::string_view code = ValueOf(dict, "descr");
  Require(code.size() > 3 && code[0] != '[', "it holds records; save a plain array");
  header.is_big_endian = code[1] == '>';
  code = code.substr(2, code.find(code[0], 2) - 2);
  header.is_text = code.starts_with('U');
  if (code.starts_with('S') || header.is_text) {
    header.dtype = DType::kString;
    std::from_chars(code.data() + 1, code.data() + code.size(), header.width);
    if (header.is_text) header.width *= sizeof(char32_t);
  } else if (TypeCodes().contains(code)) {
    header.dtype = TypeCodes().at(code);
    header.width = SizeOf(header.dtype);
  }
  Require(header.width > 0,
          fmt::format("dtype '{}' is not supported; save numbers, bools, text or bytes", code));
  header.is_fortran = ValueOf(dict, "fortran_order").starts_with("True");

  std::string_view sizes = ValueOf(dict, "shape");
  Require(sizes.starts_with('('), "its header has a malformed shape");
  sizes = sizes.substr(0, sizes.find(')'));
  for (size_t at = 0; (at = sizes.find_first_not_of("(, L", at)) != std::string_view::npos;) {
    int64_t size = -1;
    at = std::from_chars(sizes.data() + at, sizes.data() + sizes.size(), size).ptr - sizes.data();
    Require(size >= 0, "its header has a malformed shape");
    header.dims.push_back(size);
  }
  return header;
}

std::string ToRowMajor(std::string_view data, const Header& header) {
  std::string rows(data.size(), '\0');
  for (size_t source = 0; source < data.size() / header.width; ++source) {
    size_t target = 0;
    size_t rest = source;
    for (const int64_t size : header.dims) {
      target = target * size + rest % size;
      rest /= size;
    }
    data.copy(&rows[target * header.width], header.width, source * header.width);
  }
  return rows;
}

std::string ToUtf8(std::string_view element, bool is_big_endian) {
  std::u32string text(element.size() / sizeof(char32_t), 0);
  std::memcpy(text.data(), element.data(), element.size());
  for (char32_t& letter : text) letter = is_big_endian ? __builtin_bswap32(letter) : letter;
  try {
    return std::filesystem::path(text).string();
  } catch (const std::filesystem::filesystem_error&) {
    throw Error(Code::kInvalidArgument, "its text is no valid Unicode");
  }
}

Tensor Decode(std::string_view data, const Header& header) {
  size_t bytes = header.width;
  for (const int64_t size : header.dims) {
    Require(!__builtin_mul_overflow(bytes, size, &bytes), "its shape is too large");
  }
  Require(
      bytes <= data.size(),
      fmt::format("it is cut short: its shape needs {} bytes, and it has {}", bytes, data.size()));
  data = data.substr(0, bytes);
  const std::string rows = header.is_fortran ? ToRowMajor(data, header) : "";
  if (header.is_fortran) data = rows;

  if (header.dtype == DType::kString) {
    std::vector<std::string> strings;
    for (; !data.empty(); data.remove_prefix(header.width)) {
      const std::string_view element = data.substr(0, header.width);
      const std::string padded =
          header.is_text ? ToUtf8(element, header.is_big_endian) : std::string(element);
      strings.emplace_back(padded.substr(0, padded.find_last_not_of('\0') + 1));
    }
    return Tensor::Strings(header.dims, strings);
  }
  Tensor tensor(header.dtype, header.dims);
  const std::span<std::byte> elements = tensor.mutable_bytes();
  std::memcpy(elements.data(), data.data(), bytes);
  const bool is_complex = header.dtype == DType::kComplex64 || header.dtype == DType::kComplex128;
  const size_t part = header.width / (is_complex ? 2 : 1);
  for (size_t at = 0; header.is_big_endian && at < bytes; at += part) {
    std::ranges::reverse(elements.subspan(at, part));
  }
  return tensor;
}

std::string WithHeader(std::string_view code, const Tensor& tensor, std::string_view data) {
  std::string dict =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}", code,
                  fmt::join(tensor.dims(), ", "), tensor.rank() == 1 ? "," : "");
  const size_t preamble = kMagic.size() + 4;
  dict.append(kHeaderAlignment - 1 - (preamble + dict.size()) % kHeaderAlignment, ' ') += '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(dict.size()),
                                          static_cast<char>(dict.size() >> 8U)};
  return (std::string(kMagic) + version_and_length + dict).append(data);
}

}  // namespace

Tensor ParseNpy(std::string_view file) {
  Require(file.starts_with(kMagic) && file.size() >= 12,
          "it is no .npy file; write it with np.save");
  const size_t length_bytes = file[kMagic.size()] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &file[kMagic.size() + 2], length_bytes);
  file.remove_prefix(kMagic.size() + 2 + length_bytes);
  Require(length <= file.size(), "its header is cut short");
  return Decode(file.substr(length), ParseHeader(file.substr(0, length)));
}

Tensor ReadNpy(const std::filesystem::path& path) {
  const std::string file = ReadFile(path);
  try {
    return ParseNpy(file);
  } catch (const Error& error) {
    RethrowFor(path, error);
  }
}

std::string FormatNpy(const Tensor& tensor) {
  if (tensor.dtype() == DType::kBFloat16) {
    const std::span<const BFloat16> values = tensor.values<BFloat16>();
    return FormatNpy(Tensor::Of(tensor.shape(), std::vector<float>(values.begin(), values.end())));
  }
  if (od::IsNarrow(static_cast<od_dtype>(tensor.dtype()))) return FormatNpy(Widened(tensor));
  if (tensor.dtype() == DType::kString) {
    size_t width = 1;
    for (const std::string_view text : tensor.values<String>()) {
      Require(
          !text.ends_with('\0'),
          "a string ends in a zero byte, which NumPy would drop; fetch it through EncodeBase64, "
          "or from Python");
      width = std::max(width, text.size());
    }
    std::string data;
    for (const std::string_view text : tensor.values<String>()) {
      data.append(text).append(width - text.size(), '\0');
    }
    return WithHeader(fmt::format("S{}", width), tensor, data);
  }
  for (const auto& [code, dtype] : TypeCodes()) {
    if (dtype != tensor.dtype()) continue;
    const std::span<const std::byte> bytes = tensor.bytes();
    return WithHeader(code, tensor, {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  }
  throw Error(Code::kUnimplemented,
              fmt::format("a .npy file cannot hold {}", NameOf(tensor.dtype())));
}

void WriteNpy(const DraftFile& draft, const Tensor& tensor) {
  std::string content;
  try {
    content = FormatNpy(tensor);
  } catch (const Error& error) {
    RethrowFor(draft.target(), error);
  }
  WriteDraft(draft, {content});
}

void WriteNpy(const std::filesystem::path& path, const Tensor& tensor) {
  DraftFile draft(path);
  WriteNpy(draft, tensor);
  draft.Commit();
}

}  // namespace opdock::io
