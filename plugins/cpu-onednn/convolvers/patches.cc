#include "convolvers/patches.h"

namespace tuned {
namespace {

// How many cells, padding included, lie under `outputs` adjacent windows.
int64_t Extent(const od::WindowAxis& axis, int64_t outputs) {
  return (outputs - 1) * axis.stride + (axis.window - 1) * axis.dilation + 1;
}

bool StaysInside(const od::WindowAxis& axis) {
  return axis.pad_before == 0 && Extent(axis, axis.output) <= axis.input;
}

}  // namespace

Patches::Patches(const od::WindowGeometry& geometry, int64_t wanted_pixels) : geometry_(geometry) {
  const od::WindowAxis& rows = geometry.rows;
  const od::WindowAxis& cols = geometry.cols;
  const int64_t channels = geometry.in_channels;
  images_ = std::clamp<int64_t>(wanted_pixels / (rows.output * cols.output), 1, geometry.batch);
  rows_ = CeilDiv(rows.output, CeilDiv(rows.output, CeilDiv(wanted_pixels, cols.output)));
  bands_ = CeilDiv(rows.output, rows_);
  is_staged_ = !StaysInside(rows) || !StaysInside(cols);

  const int64_t height = is_staged_ ? Extent(rows, rows_) : rows.input;
  const int64_t width = is_staged_ ? Extent(cols, cols.output) : cols.input;
  if (static_cast<double>(height) * static_cast<double>(width) *
          static_cast<double>(channels * images_) >
      0x1p40) {
    od::Fail(OD_RESOURCE_EXHAUSTED, "with its padding, the input would have ", height, " by ",
             width, " cells; use less padding or dilation");
  }
  row_floats_ = width * channels;
  image_floats_ = height * row_floats_;

  for (int64_t image = 0; image < images_; ++image) {
    for (int64_t row = 0; row < rows_; ++row) {
      for (int64_t col = 0; col < cols.output; ++col) {
        pixels_.push_back(image * image_floats_ + row * rows.stride * row_floats_ +
                          col * cols.stride * channels);
      }
    }
  }
  for (int64_t row = 0; row < rows.window; ++row) {
    for (int64_t col = 0; col < cols.window; ++col) {
      for (int64_t channel = 0; channel < channels / geometry.groups; ++channel) {
        taps_.push_back(row * rows.dilation * row_floats_ + col * cols.dilation * channels +
                        channel);
      }
    }
  }
}

// `row` may lie outside the image.
void Patches::StageRow(const float* image, int64_t row, float* target) const {
  const od::WindowAxis& cols = geometry_.cols;
  const int64_t channels = geometry_.in_channels;
  float* const end = target + row_floats_;
  if (row < 0 || row >= geometry_.rows.input) return std::fill(target, end, 0.F);
  const float* source = image + row * cols.input * channels;
  const int64_t shift = cols.pad_before * channels;
  const int64_t begin = std::clamp<int64_t>(shift, 0, row_floats_);
  const int64_t count = std::clamp(shift + cols.input * channels, begin, row_floats_) - begin;
  std::fill_n(target, begin, 0.F);
  std::fill(std::copy_n(source + begin - shift, count, target + begin), end, 0.F);
}

Patches::Block Patches::Prepare(const float* input, int64_t block, float* staging) const {
  const od::WindowAxis& axis = geometry_.rows;
  const int64_t first_image = block / bands_ * images_;
  const int64_t first_row = block % bands_ * rows_;
  const int64_t images = std::min(images_, geometry_.batch - first_image);
  const int64_t rows = std::min(rows_, axis.output - first_row);
  const int64_t input_floats = axis.input * geometry_.cols.input * geometry_.in_channels;
  input += first_image * input_floats;
  for (int64_t image = 0; is_staged_ && image < images; ++image) {
    for (int64_t row = 0; row < Extent(axis, rows); ++row) {
      StageRow(input + image * input_floats, axis.Start(first_row) + row,
               staging + image * image_floats_ + row * row_floats_);
    }
  }
  return {.origin = is_staged_ ? staging : input + axis.Start(first_row) * row_floats_,
          .first_pixel = (first_image * axis.output + first_row) * geometry_.cols.output,
          .pixels = images * rows * geometry_.cols.output};
}

}  // namespace tuned
