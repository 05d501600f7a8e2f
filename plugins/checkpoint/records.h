// Between the protobuf records of both formats and the plugin's own types.
#pragma once

#include "opdock_checkpoint.pb.h"
#include "slice.h"

namespace checkpoint {

// Of both formats, as a writer and as a reader.
inline constexpr int kFormatVersion = 1;

void RequireReadable(const proto::Version& version, std::string_view path);

[[nodiscard]] bool Parse(std::string_view bytes, google::protobuf::MessageLite& record);

void Encode(od::Dims shape, proto::Shape& record);
void Encode(const Slice& slice, proto::Slice& record);

// Checks that the shape is valid and that the slices lie within it. No slices means the whole.
Layout DecodeLayout(od_dtype dtype, const proto::Shape& shape,
                    const google::protobuf::RepeatedPtrField<proto::Slice>& slices,
                    const Subject& subject);

}  // namespace checkpoint
