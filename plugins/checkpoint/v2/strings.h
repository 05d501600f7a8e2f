// String tensors in a data file: a varint length for each element, a checksum of the lengths, and
// then all the strings joined.
#pragma once

#include "buffered_writer.h"
#include "slice.h"

namespace checkpoint {

uint64_t StoredSize(od::In<od::String> strings);

// These return the checksum for the tensor's entry.
Crc WriteStrings(const fs::File& file, uint64_t offset, od::In<od::String> strings);
// The elements point into `bytes`.
Crc ParseStrings(std::string_view bytes, std::span<od::String> elements, bool is_big_endian,
                 const Subject& subject);

}  // namespace checkpoint
