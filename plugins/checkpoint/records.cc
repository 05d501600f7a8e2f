#include "records.h"

#include <climits>

namespace checkpoint {
namespace {

Slice DecodeSlice(const proto::Slice& record, od::Dims shape, const Subject& subject) {
  if (std::cmp_not_equal(record.extents_size(), shape.size())) {
    subject.Fail(OD_DATA_LOSS, "a stored slice does not have the rank of ", shape);
  }
  Slice slice = WholeOf(shape);
  for (int i = 0; i < record.extents_size(); ++i) {
    const proto::Slice::Extent& extent = record.extents(i);
    if (extent.start() == 0 && (!extent.has_length() || extent.length() == -1)) continue;
    if (extent.start() < 0 || extent.length() < 1 || extent.length() > shape[i] - extent.start()) {
      subject.Fail(OD_DATA_LOSS, "a stored slice lies outside ", shape);
    }
    slice[i] = {extent.start(), extent.length()};
  }
  return slice;
}

}  // namespace

void RequireReadable(const proto::Version& version, std::string_view path) {
  od::Require(version.min_consumer() <= kFormatVersion &&
                  std::ranges::count(version.bad_consumers(), kFormatVersion) == 0,
              path, " has format version ", version.producer(), ", which a reader of version ",
              kFormatVersion, " may not read");
}

bool Parse(std::string_view bytes, google::protobuf::MessageLite& record) {
  return bytes.size() <= INT_MAX &&
         record.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

void Encode(od::Dims shape, proto::Shape& record) {
  record.Clear();
  for (const int64_t size : shape) record.add_dims()->set_size(size);
}

void Encode(const Slice& slice, proto::Slice& record) {
  for (const Extent& extent : slice) {
    proto::Slice::Extent& encoded = *record.add_extents();
    if (extent.is_dash) continue;
    encoded.set_start(extent.start);
    encoded.set_length(extent.length);
  }
}

Layout DecodeLayout(od_dtype dtype, const proto::Shape& shape,
                    const google::protobuf::RepeatedPtrField<proto::Slice>& slices,
                    const Subject& subject) {
  Layout layout{.dtype = dtype};
  for (const proto::Shape::Dim& dim : shape.dims()) layout.shape.push_back(dim.size());
  if (shape.unknown_rank() || !IsValidShape(layout.shape)) {
    subject.Fail(OD_DATA_LOSS, "no tensor can have its stored shape");
  }
  for (const proto::Slice& slice : slices) {
    layout.slices.push_back(DecodeSlice(slice, layout.shape, subject));
  }
  if (slices.empty()) layout.slices.push_back(WholeOf(layout.shape));
  return layout;
}

}  // namespace checkpoint
