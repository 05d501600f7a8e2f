// Non-maximum suppression: picking boxes by falling score, less those that overlap an earlier pick.
#include <cmath>

#include "drivers/cancellable.h"
#include "drivers/rows.h"

namespace portable {
namespace {

struct Candidate {
  // Of equal scores, the first box wins.
  bool operator<(const Candidate& other) const {
    return score != other.score ? score < other.score : box > other.box;
  }

  float score;
  int64_t box;
  int64_t compared;  // how many picks its score already accounts for
};

struct Rules {
  int64_t most;
  float overlap;
  float score = std::numeric_limits<float>::lowest();
  float sigma = 0;  // if positive, overlaps lower a score and drop no box
};

// A box is two opposite corners, [y, x, y, x].
float IntersectionOverUnion(const float* a, const float* b) {
  const auto shared = [&](int axis) {
    return std::max(std::min(std::max(a[axis], a[axis + 2]), std::max(b[axis], b[axis + 2])) -
                        std::max(std::min(a[axis], a[axis + 2]), std::min(b[axis], b[axis + 2])),
                    0.0F);
  };
  const auto area = [](const float* box) {
    return std::abs((box[2] - box[0]) * (box[3] - box[1]));
  };
  const float both = shared(0) * shared(1);
  return both > 0 ? both / (area(a) + area(b) - both) : 0;
}

// Takes the best box off a heap, and compares it with the picks that it has not yet met. If they
// lower its score, it goes back: another box may now be the best.
//
// Writes the picks, and returns their number. `heap` has room for all `count` boxes.
template <class Overlap>
int64_t Suppress(const float* scores, int64_t stride, int64_t count, const Rules& rules,
                 const Overlap& overlap, Candidate* heap, Candidate* picks) {
  Candidate* end = heap;
  for (int64_t i = 0; i < count; ++i) {
    if (scores[i * stride] > rules.score) *end++ = {scores[i * stride], i, 0};
  }
  std::make_heap(heap, end);
  int64_t picked = 0;
  while (picked < rules.most && end != heap) {
    std::pop_heap(heap, end);
    Candidate next = *--end;
    const float before = next.score;
    bool stays = true;
    for (int64_t j = picked - 1; j >= next.compared && stays; --j) {
      const float shared = overlap(next.box, picks[j].box);
      if (rules.sigma > 0) next.score *= std::exp(-0.5F / rules.sigma * shared * shared);
      stays = rules.sigma > 0 ? next.score > rules.score : !(shared > rules.overlap);
    }
    if (!stays) continue;
    next.compared = picked;
    if (next.score == before) {
      picks[picked++] = next;
    } else {
      *end++ = next;
      std::push_heap(heap, end);
    }
  }
  return picked;
}

float Threshold(od::Call& call, int input, std::string_view what) {
  return static_cast<float>(RealScalar(call, call.input(input), what));
}

void RequireFraction(float iou_threshold) {
  od::Require(iou_threshold >= 0 && iou_threshold <= 1, "iou_threshold must be in [0, 1], but is ",
              iou_threshold);
}

// Each version has the inputs of the one before it, and perhaps one more.
class NonMaxSuppression {
 public:
  explicit NonMaxSuppression(const od::Node& node)
      : has_overlaps_(node.op().ends_with("Overlaps")),
        pads_(node.Has("pad_to_max_output_size") && node.Bool("pad_to_max_output_size")),
        iou_threshold_(node.Has("iou_threshold") ? node.Float("iou_threshold") : 0) {}

  void operator()(od::Call& call, od::Tensor boxes, od::Tensor scores, od::Tensor most) const {
    scores.RequireRank(1, "scores");
    const int64_t count = scores.size();
    RequireDims(boxes, Sizes(count, has_overlaps_ ? count : 4),
                has_overlaps_ ? "overlaps" : "boxes");
    Rules rules{CountArgument(most, "max_output_size"), iou_threshold_};
    if (call.input_count() > 3) rules.overlap = Threshold(call, 3, "the threshold of overlap");
    if (call.input_count() > 4) rules.score = Threshold(call, 4, "score_threshold");
    if (call.input_count() > 5) rules.sigma = Threshold(call, 5, "soft_nms_sigma");
    if (!has_overlaps_) RequireFraction(rules.overlap);
    od::Require(rules.sigma >= 0, "soft_nms_sigma must not be negative");

    const float* numbers = ElementsAs<float>(call, boxes);
    int64_t comparisons = 0;
    const auto overlap = [&](int64_t i, int64_t j) {
      if (++comparisons % kChunkCost == 0) call.CheckCancelled();
      return has_overlaps_ ? numbers[i * count + j]
                           : IntersectionOverUnion(numbers + 4 * i, numbers + 4 * j);
    };
    Candidate* picks = call.Scratch<Candidate>(count).data();
    const int64_t picked = Suppress(ElementsAs<float>(call, scores), 1, count, rules, overlap,
                                    call.Scratch<Candidate>(count).data(), picks);
    const od::Out<int32_t> indices = ZeroOutput(call, 0, Sizes(pads_ ? rules.most : picked));
    for (int64_t i = 0; i < picked; ++i) indices[i] = static_cast<int32_t>(picks[i].box);
    if (call.output_count() > 1) OutputIndices(call, call.output_count() - 1, {}, Sizes(picked));
    if (call.output_count() < 3) return;
    const ResultAs<float> kept(call, call.Output(1, indices.dims()));
    for (int64_t i = 0; i < kept.size(); ++i) kept[i] = i < picked ? picks[i].score : 0;
    kept.Finish();
  }

 private:
  bool has_overlaps_;
  bool pads_;
  float iou_threshold_;
};

// Suppresses within each class of each image, and keeps the best picks of all classes.
class Combined {
 public:
  explicit Combined(const od::Node& node)
      : pads_per_class_(node.Bool("pad_per_class")), clips_(node.Bool("clip_boxes")) {}

  void operator()(od::Call& call, od::In<float> boxes, od::In<float> scores, od::Tensor per_class,
                  od::Tensor total) const {
    boxes.RequireRank(4, "boxes");
    scores.RequireRank(3, "scores");
    const int64_t images = scores.dim(0);
    const int64_t count = scores.dim(1);
    const int64_t classes = scores.dim(2);
    const int64_t kinds = boxes.dim(2) == 1 ? 1 : classes;  // all classes may share their boxes
    RequireDims(boxes, Sizes(images, count, kinds, 4), "boxes");
    int64_t most = CountArgument(total, "max_total_size");
    Rules rules{CountArgument(per_class, "max_output_size_per_class"),
                Threshold(call, 4, "iou_threshold"), Threshold(call, 5, "score_threshold")};
    RequireFraction(rules.overlap);
    od::Require(most > 0 && rules.most > 0, "the numbers of boxes to keep must be positive");
    if (pads_per_class_) most = std::min(most, CheckedMultiply(rules.most, classes));
    rules.most = std::min({rules.most, count, most});

    const auto box_of = [&](int64_t image, int64_t box, int64_t label) {
      return boxes.data() + ((image * count + box) * kinds + label % kinds) * 4;
    };
    Candidate* picks = call.Scratch<Candidate>(images * classes * rules.most).data();
    const std::span<int64_t> picked = call.Scratch<int64_t>(images * classes);
    const PerWorker<Candidate> heaps(call, count);
    CancellableFor(
        call, images * classes, Grain(count * kFunctionCost),
        [&](int64_t begin, int64_t end, int worker) {
          for (int64_t task = begin; task < end; ++task) {
            const int64_t image = task / classes;
            const int64_t label = task % classes;
            const auto overlap = [&](int64_t i, int64_t j) {
              return IntersectionOverUnion(box_of(image, i, label), box_of(image, j, label));
            };
            picked[task] = Suppress(scores.data() + image * count * classes + label, classes, count,
                                    rules, overlap, heaps.Of(worker), picks + task * rules.most);
          }
        });

    const od::Out<float> best_boxes = ZeroOutput(call, 0, Sizes(images, most, 4));
    const od::Out<float> best_scores = ZeroOutput(call, 1, Sizes(images, most));
    const od::Out<float> best_classes = ZeroOutput(call, 2, Sizes(images, most));
    const od::Out<int32_t> found = ZeroOutput(call, 3, Sizes(images));
    Candidate* heap = call.Scratch<Candidate>(classes * rules.most).data();
    for (int64_t image = 0; image < images; ++image) {
      Candidate* end = heap;  // boxes are numbered across the classes here
      for (int64_t label = 0, task = image * classes; label < classes; ++label, ++task) {
        for (const Candidate& pick : std::span(picks + task * rules.most, picked[task])) {
          *end++ = {pick.score, label * count + pick.box, 0};
        }
      }
      std::make_heap(heap, end);
      for (; found[image] < most && end != heap; std::pop_heap(heap, end--)) {
        const int64_t at = image * most + found[image]++;
        const int64_t label = heap->box / count;
        const float* box = box_of(image, heap->box % count, label);
        for (int k = 0; k < 4; ++k)
          best_boxes[4 * at + k] = clips_ ? std::clamp(box[k], 0.0F, 1.0F) : box[k];
        best_scores[at] = heap->score;
        best_classes[at] = static_cast<float>(label);
      }
    }
  }

 private:
  bool pads_per_class_;
  bool clips_;
};

}  // namespace

void RegisterImagesSuppression(od::Plugin& plugin) {
  for (const char* version : {"", "V2", "V3", "V4", "V5", "WithOverlaps"}) {
    plugin.Kernel<NonMaxSuppression>(od::Text("NonMaxSuppression", version).c_str());
  }
  plugin.Kernel<Combined>("CombinedNonMaxSuppression");
}

}  // namespace portable
