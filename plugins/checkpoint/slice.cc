#include "slice.h"

#include <cstring>

namespace checkpoint {
namespace {

constexpr size_t kMaxRank = 254;

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = 0; end != std::string_view::npos; text.remove_prefix(end + 1)) {
    end = text.find(separator);
    parts.push_back(text.substr(0, end));
  }
  return parts;
}

// TensorFlow lets separators repeat within the extents.
std::vector<std::string_view> SplitLoosely(std::string_view text, char separator) {
  std::vector<std::string_view> parts = Split(text, separator);
  std::erase(parts, "");
  return parts;
}

// -1 unless all of `text` is a number.
int64_t ParseSize(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  int64_t size = -1;
  const char* const end = text.data() + text.size();
  return std::from_chars(text.data(), end, size).ptr == end ? size : -1;
}

// Big-endian, with the number of bytes in unary in front, so that keys sort as the numbers do.
void PutOrdered(std::string& key, int64_t value) {
  const auto magnitude = static_cast<uint64_t>(value < 0 ? ~value : value);
  const size_t size = std::bit_width(magnitude) / 7 + 1;
  const size_t first = key.size();
  for (size_t i = size; i-- > 0;) key += static_cast<char>(value >> std::min<size_t>(8 * i, 63));
  for (size_t bit = 0; bit < size; ++bit)
    key[first + bit / 8] ^= static_cast<char>(0x80 >> bit % 8);
}

// Equal starts count even where a dimension is empty, so that an empty tensor cannot come twice.
bool Meet(const Extent& a, const Extent& b) {
  return a.start == b.start || (a.start < b.end() && b.start < a.end());
}

bool Same(const Extent& a, const Extent& b) { return a.start == b.start && a.length == b.length; }

}  // namespace

std::string Subject::Printable(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string printable;
  for (const char c : text) {
    if (static_cast<uint8_t>(c) >= ' ') {
      printable += c;
    } else {
      printable += {'\\', 'x', kDigits[c / 16], kDigits[c % 16]};
    }
  }
  return printable;
}

bool IsValidShape(od::Dims shape) {
  int64_t count = 1;
  return shape.size() <= kMaxRank && std::ranges::all_of(shape, [&](int64_t size) {
           return size == 0 || (size > 0 && !__builtin_mul_overflow(count, size, &count));
         });
}

Slice WholeOf(od::Dims shape) {
  Slice slice;
  slice.reserve(shape.size());
  for (const int64_t size : shape) slice.push_back({0, size, true});
  return slice;
}

od::DimVector DimsOf(const Slice& slice) {
  od::DimVector dims;
  for (const Extent& extent : slice) dims.push_back(extent.length);
  return dims;
}

int64_t CountOf(const Slice& slice) { return CommonCount(slice, slice); }

int64_t CommonCount(const Slice& a, const Slice& b) {
  int64_t count = 1;
  for (size_t i = 0; i < a.size(); ++i) {
    count *=
        std::max<int64_t>(0, std::min(a[i].end(), b[i].end()) - std::max(a[i].start, b[i].start));
  }
  return count;
}

bool IsWhole(const Slice& slice, od::Dims shape) {
  return std::ranges::equal(slice, shape, {}, &Extent::length);
}

std::string ToString(const Slice& slice) {
  std::string text;
  for (const Extent& extent : slice) {
    if (!text.empty()) text += ':';
    text += extent.is_dash ? "-" : od::Text(extent.start, ",", extent.length);
  }
  return text;
}

SliceSpec ParseSliceSpec(std::string_view text, const Subject& subject) {
  const auto require = [&](bool condition, std::string_view problem) {
    if (condition) return;
    subject.Fail(OD_INVALID_ARGUMENT, "the slice '", Subject::Printable(text), "' ", problem,
                 "; for example, rows 1 and 2 of a 4x3 tensor are '4 3 1,2:-'");
  };
  const std::vector<std::string_view> words = Split(text, ' ');
  SliceSpec spec;
  for (size_t i = 0; i + 1 < words.size(); ++i) spec.shape.push_back(ParseSize(words[i]));
  require(!spec.shape.empty() && IsValidShape(spec.shape), "does not start with a valid shape");

  const std::vector<std::string_view> extents = SplitLoosely(words.back(), ':');
  require(extents.size() == spec.shape.size(), "needs one extent for each dimension");
  spec.slice = WholeOf(spec.shape);
  for (size_t i = 0; i < extents.size(); ++i) {
    if (extents[i] == "-") continue;
    const std::vector<std::string_view> numbers = SplitLoosely(extents[i], ',');
    require(numbers.size() == 2, "has an extent that is neither '-' nor 'start,length'");
    const Extent extent{ParseSize(numbers[0]), ParseSize(numbers[1])};
    require(extent.start >= 0 && extent.length >= 1, "needs starts from 0 and lengths from 1");
    require(extent.length <= spec.shape[i] - extent.start, "reaches past the end of its shape");
    spec.slice[i] = extent;
  }
  return spec;
}

std::string SliceKey(std::string_view name, const Slice& slice) {
  std::string key(1, '\0');
  for (const char c : name) {
    key += c;
    if (c == '\0' || c == '\xff') key += static_cast<char>(~c);
  }
  key += {'\0', '\1'};
  key += slice.empty() ? '\0' : '\1';  // the number of bytes in the rank
  if (!slice.empty()) key += static_cast<char>(slice.size());
  for (const Extent& extent : slice) {
    PutOrdered(key, extent.start);
    PutOrdered(key, extent.is_dash ? -1 : extent.length);
  }
  return key;
}

std::optional<int64_t> RunWithin(const Slice& part, const Slice& whole) {
  int64_t first = 0;
  bool must_fill = false;
  for (size_t i = 0; i < part.size(); ++i) {
    if (part[i].start < whole[i].start || part[i].end() > whole[i].end()) return std::nullopt;
    if (must_fill && !Same(part[i], whole[i])) return std::nullopt;
    must_fill = must_fill || part[i].length > 1;
    first = first * whole[i].length + (part[i].start - whole[i].start);
  }
  return first;
}

void CopyCommon(const Slice& from, int64_t first, std::string_view source, const Slice& to,
                char* target, size_t element_size) {
  if (source.empty()) return;
  // A row is the last axis on which the slices differ, together with all axes after it.
  size_t axis = from.size();
  int64_t inner = 1;
  for (; axis > 0 && Same(from[axis - 1], to[axis - 1]); --axis) inner *= from[axis - 1].length;
  const auto in_elements = [&](const Slice& slice) {
    if (axis == 0) return Extent{0, inner};
    return Extent{slice[axis - 1].start * inner, slice[axis - 1].length * inner};
  };
  const Extent from_row = in_elements(from);
  const Extent to_row = in_elements(to);

  const int64_t last = first + static_cast<int64_t>(source.size() / element_size);
  for (int64_t row = first / from_row.length; row * from_row.length < last; ++row) {
    int64_t target_offset = -to_row.start;
    int64_t stride = to_row.length;
    bool is_inside = true;
    for (int64_t i = static_cast<int64_t>(axis) - 2, rest = row; i >= 0; --i) {
      const int64_t index = from[i].start + rest % from[i].length - to[i].start;
      is_inside = index >= 0 && index < to[i].length;
      if (!is_inside) break;
      target_offset += index * stride;
      stride *= to[i].length;
      rest /= from[i].length;
    }
    // Position p along the full tensor's row is element p + source_offset of `source`.
    const int64_t source_offset = row * from_row.length - from_row.start - first;
    const int64_t begin = std::max({from_row.start, to_row.start, -source_offset});
    const int64_t end = std::min({from_row.end(), to_row.end(), last - first - source_offset});
    if (!is_inside || begin >= end) continue;
    std::memcpy(target + (begin + target_offset) * element_size,
                source.data() + (begin + source_offset) * element_size,
                (end - begin) * element_size);
  }
}

void Layout::Add(Layout more, od_code code, const Subject& subject) {
  if (slices.empty()) {
    *this = std::move(more);
    return;
  }
  if (more.dtype != dtype || !od::SameDims(more.shape, shape)) {
    subject.Fail(code, "it comes both as ", od::NameOf(dtype), shape, " and as ",
                 od::NameOf(more.dtype), more.shape);
  }
  std::ranges::move(more.slices, std::back_inserter(slices));
}

void Layout::RequireDisjoint(od_code code, const Subject& subject) const {
  if (slices.size() < 2) return;
  const auto require_apart = [&](const Slice& a, const Slice& b) {
    if (!std::ranges::equal(a, b, Meet)) return;
    if (IsWhole(a, shape) && IsWhole(b, shape)) subject.Fail(code, "it comes twice");
    subject.Fail(code, "its slices ", ToString(a), " and ", ToString(b), " overlap");
  };
  // Sweeps along an axis that parts the first two slices, to spare comparing every pair.
  require_apart(slices[0], slices[1]);
  const size_t axis = std::ranges::mismatch(slices[0], slices[1], Meet).in1 - slices[0].begin();
  std::vector<const Slice*> sorted;
  sorted.reserve(slices.size());
  for (const Slice& slice : slices) sorted.push_back(&slice);
  std::ranges::sort(sorted, {}, [&](const Slice* slice) { return (*slice)[axis].start; });
  for (auto a = sorted.begin(); a != sorted.end(); ++a) {
    for (auto b = a + 1; b != sorted.end() && Meet((**a)[axis], (**b)[axis]); ++b) {
      require_apart(**a, **b);
    }
  }
}

}  // namespace checkpoint
