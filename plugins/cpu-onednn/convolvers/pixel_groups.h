// Sorts the pixels of a convolution's output by the taps of their windows that fall on the input.
//
// The pixels of one group are rows of a product that leaves the other taps out. So the input is
// read in place, and padding is neither stored nor multiplied: on 7x7 images, that is a sixth of
// the work of a 3x3 filter.
#pragma once

#include "convolvers/convolver.h"

namespace tuned {

// The outputs along an axis, in runs that have the same taps.
struct TapRun {
  od::Interval outputs;
  od::Interval taps;
};
std::vector<TapRun> FindTapRuns(const od::WindowAxis& axis);

// How far each term of a window lies from its first cell, in an input with this stride of pixels.
std::vector<int64_t> FindTerms(const od::WindowGeometry& geometry, int64_t pixel_stride);

// For one thread, which uses it for one range of pixels after another.
class PixelGroups {
 public:
  struct Windows {
    const od::WindowGeometry& geometry;
    std::span<const TapRun> row_runs, col_runs;
    int64_t pixel_stride;  // of the input
    Lattice lattice;
  };

  // Gives the product its rows: these pixels, which are numbered through the batch. Its A and C
  // then start at the first pixels of the input and the output. That holds until the next call.
  void SetRows(const Windows& windows, od::Interval pixels, Product& product);

 private:
  // A part of one row of the output.
  struct Line {
    size_t run;  // among the rows' runs
    od::Interval cols;
    int64_t first_pixel;  // of the whole row
    int64_t first_cell;   // of its windows' first row, among the input's; it may be padding
  };

  void FindLines(const Windows& windows, od::Interval pixels);
  void AddGroup(const Windows& windows, std::span<const Line> lines, const TapRun& cols);

  std::vector<Line> lines_;
  std::vector<int64_t> a_rows_, c_rows_;
  std::vector<RowGroup> groups_;
  std::vector<od::Interval> terms_;  // of all groups
  std::vector<size_t> term_ends_;
};

}  // namespace tuned
