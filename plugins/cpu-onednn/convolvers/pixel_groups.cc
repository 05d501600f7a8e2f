#include "convolvers/pixel_groups.h"

#include <ranges>

namespace tuned {

using od::Interval;

std::vector<TapRun> FindTapRuns(const od::WindowAxis& axis) {
  std::vector<TapRun> runs;
  const auto has_taps = [&](int64_t output, Interval taps) {
    const Interval own = axis.Taps(output);
    return own.begin == taps.begin && own.end == taps.end;
  };
  // Both ends of the taps fall along the axis, so a run's end can be found by halving.
  for (int64_t begin = 0; begin < axis.output;) {
    const Interval taps = axis.Taps(begin);
    const auto outputs = std::views::iota(begin, axis.output);
    const int64_t count =
        std::ranges::partition_point(outputs, [&](int64_t o) { return has_taps(o, taps); }) -
        outputs.begin();
    runs.push_back({{begin, begin + count}, taps});
    begin += count;
  }
  return runs;
}

std::vector<int64_t> FindTerms(const od::WindowGeometry& g, int64_t pixel_stride) {
  std::vector<int64_t> terms;
  for (int64_t row = 0; row < g.rows.window; ++row) {
    for (int64_t col = 0; col < g.cols.window; ++col) {
      const int64_t cell = row * g.rows.dilation * g.cols.input + col * g.cols.dilation;
      for (int64_t channel = 0; channel < g.in_channels / g.groups; ++channel)
        terms.push_back(cell * pixel_stride + channel);
    }
  }
  return terms;
}

namespace {

size_t RunOf(std::span<const TapRun> runs, int64_t output) {
  const auto end_of = [](const TapRun& run) { return run.outputs.end; };
  return std::ranges::upper_bound(runs, output, {}, end_of) - runs.begin();
}

}  // namespace

void PixelGroups::FindLines(const Windows& windows, Interval pixels) {
  const od::WindowGeometry& g = windows.geometry;
  const int64_t width = g.cols.output;
  lines_.clear();
  for (int64_t line = pixels.begin / width; line * width < pixels.end; ++line) {
    const int64_t row = line % g.rows.output;
    const int64_t input_row = line / g.rows.output * g.rows.input + g.rows.Start(row);
    const Lattice& lattice = windows.lattice;
    const int64_t first_pixel =
        (line / g.rows.output * lattice.height + row * lattice.step) * lattice.width;
    lines_.push_back({RunOf(windows.row_runs, row),
                      {std::max<int64_t>(pixels.begin - line * width, 0),
                       std::min(pixels.end - line * width, width)},
                      first_pixel,
                      input_row * g.cols.input});
  }
  // The product likes its first group to have all terms.
  std::ranges::sort(lines_, {}, [&](const Line& line) {
    return std::tuple(-windows.row_runs[line.run].taps.size(), line.run, line.first_pixel);
  });
}

void PixelGroups::AddGroup(const Windows& windows, std::span<const Line> lines,
                           const TapRun& cols) {
  const od::WindowGeometry& g = windows.geometry;
  const size_t first = a_rows_.size();
  for (const Line& line : lines) {
    const int64_t end = std::min(line.cols.end, cols.outputs.end);
    for (int64_t col = std::max(line.cols.begin, cols.outputs.begin); col < end; ++col) {
      a_rows_.push_back((line.first_cell + g.cols.Start(col)) * windows.pixel_stride);
      c_rows_.push_back(line.first_pixel + col * windows.lattice.step);
    }
  }
  if (a_rows_.size() == first) return;

  const int64_t channels = g.in_channels / g.groups;
  const size_t first_term = terms_.size();
  const Interval rows = windows.row_runs[lines.front().run].taps;
  for (int64_t row = rows.begin; row < rows.end && cols.taps.size() > 0; ++row) {
    const int64_t tap = row * g.cols.window;
    const Interval terms{(tap + cols.taps.begin) * channels, (tap + cols.taps.end) * channels};
    if (terms_.size() > first_term && terms_.back().end == terms.begin) {
      terms_.back().end = terms.end;
    } else {
      terms_.push_back(terms);
    }
  }
  groups_.push_back({std::ssize(a_rows_)});
  term_ends_.push_back(terms_.size());
}

void PixelGroups::SetRows(const Windows& windows, Interval pixels, Product& product) {
  FindLines(windows, pixels);
  a_rows_.clear();
  c_rows_.clear();
  groups_.clear();
  terms_.clear();
  term_ends_.clear();
  const std::span<const TapRun> col_runs = windows.col_runs;
  const size_t middle = RunOf(col_runs, windows.geometry.cols.output / 2);
  for (std::span rest(lines_); !rest.empty();) {
    const auto others =
        std::ranges::find_if(rest, [&](const Line& line) { return line.run != rest.front().run; });
    const std::span<const Line> lines(rest.begin(), others);
    for (size_t i = 0; i < col_runs.size(); ++i)
      AddGroup(windows, lines, col_runs[(middle + i) % col_runs.size()]);
    rest = rest.subspan(lines.size());
  }
  for (size_t i = 0, begin = 0; i < groups_.size(); begin = term_ends_[i++])
    groups_[i].terms = std::span(terms_).subspan(begin, term_ends_[i] - begin);
  product.m = pixels.size();
  product.a_rows = {.table = a_rows_.data()};
  product.c_rows = {.table = c_rows_.data()};
  product.groups = groups_;
}

}  // namespace tuned
