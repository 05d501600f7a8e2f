#include "formats/events.h"

#include <chrono>
#include <cmath>

#include "formats/proto.h"
#include "opdock_event.pb.h"

namespace opdock::internal {
namespace {

constexpr int kBuckets = 64;

proto::Event NewEvent(int64_t step) {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  proto::Event event;
  event.set_seconds(now.count());
  event.set_step(step);
  return event;
}

proto::Event::Entry& AddEntry(proto::Event& event, std::string_view tag) {
  proto::Event::Entry& entry = *event.mutable_summary()->add_entries();
  entry.set_tag(std::string(tag));
  return entry;
}

void Count(std::span<const double> values, proto::Event::Histogram& histogram) {
  const auto [min, max] = std::ranges::minmax(values);
  const double width = max / kBuckets - min / kBuckets;  // max - min may overflow
  const int buckets = width > 0 ? kBuckets : 1;
  std::vector<double> counts(buckets);
  double sum = 0;
  double sum_of_squares = 0;
  for (const double value : values) {
    const double place = width > 0 ? value / width - min / width : 0;
    ++counts[static_cast<size_t>(std::clamp(place, 0.0, buckets - 1.0))];
    sum += value;
    sum_of_squares += value * value;
  }
  histogram.set_min(min);
  histogram.set_max(max);
  histogram.set_count(static_cast<double>(values.size()));
  histogram.set_sum(sum);
  histogram.set_sum_of_squares(sum_of_squares);
  for (int i = 0; i < buckets; ++i) {
    histogram.add_upper_edges(std::lerp(min, max, (i + 1.0) / buckets));
    histogram.add_counts(counts[i]);
  }
}

}  // namespace

std::string VersionEvent() {
  proto::Event event = NewEvent(0);
  event.set_file_version("brain.Event:2");
  return Serialize(event);
}

std::string RestartEvent(int64_t step) {
  proto::Event event = NewEvent(step);
  event.mutable_milestone()->set_kind(proto::Event::Milestone::START);
  return Serialize(event);
}

std::string GraphEvent(std::string graph_def) {
  proto::Event event = NewEvent(0);
  event.set_graph(std::move(graph_def));
  return Serialize(event);
}

std::string ScalarEvent(std::string_view tag, double value, int64_t step) {
  proto::Event event = NewEvent(step);
  AddEntry(event, tag).set_scalar(static_cast<float>(value));
  return Serialize(event);
}

std::string HistogramEvent(std::string_view tag, std::span<const double> values, int64_t step) {
  proto::Event event = NewEvent(step);
  proto::Event::Histogram& histogram = *AddEntry(event, tag).mutable_histogram();
  if (!values.empty()) Count(values, histogram);
  return Serialize(event);
}

}  // namespace opdock::internal
