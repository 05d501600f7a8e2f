// Cuts a batch into slices of whole images, for oneDNN's primitives to run on.
#pragma once

#include <optional>

#include "context.h"

namespace tuned {

// The slices depend on the geometry alone. All are of one size, but for the last.
template <class Compiled>
class BatchSlices {
 public:
  // `compile` gives a std::optional<Compiled> for the geometry of a slice.
  template <class Compile>
  static std::optional<BatchSlices> Make(od::WindowGeometry geometry, int64_t images,
                                         const Compile& compile) {
    BatchSlices slices;
    images = std::clamp<int64_t>(images, 1, geometry.batch);
    slices.count_ = CeilDiv(geometry.batch, images);
    const int64_t rest = geometry.batch % images;
    geometry.batch = images;
    slices.input_floats_ = od::Product(geometry.InputDims());
    slices.output_floats_ = od::Product(geometry.OutputDims());
    for (const int64_t size : {images, rest}) {
      if (size == 0) continue;
      geometry.batch = size;
      std::optional<Compiled> compiled = compile(geometry);
      if (!compiled) return std::nullopt;
      slices.kinds_.push_back(std::move(*compiled));
    }
    return slices;
  }

  int64_t count() const { return count_; }
  // The distance between two slices, in the forward op's input and in its output.
  int64_t input_floats() const { return input_floats_; }
  int64_t output_floats() const { return output_floats_; }

  const std::vector<Compiled>& kinds() const { return kinds_; }  // one or two
  size_t KindOf(int64_t slice) const { return slice + 1 == count_ ? kinds_.size() - 1 : 0; }
  const Compiled& operator[](int64_t slice) const { return kinds_[KindOf(slice)]; }

 private:
  std::vector<Compiled> kinds_;
  int64_t count_ = 0;
  int64_t input_floats_ = 0;
  int64_t output_floats_ = 0;
};

}  // namespace tuned
