// Einsum, Sum and Mean.

#include "cpu-onednn/comparison.h"

namespace opdock::testing {
namespace {

TEST(TunedEinsum, ProductsAgreeInEveryLayout) {
  const std::vector<std::tuple<const char*, Shape, Shape>> cases = {
      {"abc,cde->abde", {2, 9, 33}, {33, 4, 7}},
      {"aecd,abcd->acbe", {2, 11, 3, 8}, {2, 5, 3, 8}},
      {"acbe,aecd->abcd", {2, 3, 5, 11}, {2, 11, 3, 20}},
      {"abcd,cde->abe", {2, 70, 4, 80}, {4, 80, 90}},
      {"...c,cd->...d", {2, 3, 5}, {5, 70}},
      {"...c,cd->...d", {5}, {5, 7}},
      {"k,kn->n", {700}, {700, 90}},
      {"k,nk->n", {700}, {90, 700}},
      {"km,nk->nm", {6, 40}, {9, 6}},
      {"mkb,kn->bmn", {4, 5, 3}, {5, 1}},
      {"mkb,kn->bmn", {4, 5, 6}, {5, 2}},
      {"mkb,kn->bmn", {8, 600, 9}, {600, 1}},
      {"ak,bkc->bac", {4, 5}, {3, 5, 6}},
      {"ab,bc->ac", {3, 0}, {0, 2}}};
  for (const auto& [equation, a, b] : cases) {
    SCOPED_TRACE(equation);
    ExpectAgreement("Einsum", {Floats(a), Floats(b, 2)}, {{"equation", equation}}, 1e-4);
  }
  ExpectRefusal({"'b'", "[2,3]"}, "Einsum", {Floats({2, 3}), Floats({4, 5})},
                {{"equation", "ab,bc->ac"}});
}

TEST(TunedReductions, AgreeOnEverySetOfAxes) {
  for (const Shape& shape : {Shape{3, 1, 20, 7}, Shape{2, 70, 90, 19}, Shape{2, 0, 3, 1}}) {
    for (unsigned set = 0; set < 16; ++set) {
      std::vector<int32_t> axes;
      for (int axis = 0; axis < 4; ++axis) {
        if ((set >> axis & 1U) != 0) axes.push_back(axis - 4 * (axis % 2));
      }
      ExpectAgreement(
          set % 3 == 0 ? "Sum" : "Mean",
          {Random(DType::kFloat32, shape, set, 0, 1), Tensor::Of({std::ssize(axes)}, axes)},
          {{"keep_dims", set % 2 == 0}}, 1e-5);
    }
  }
  ExpectRefusal({"axis 2"}, "Sum", {Floats({2, 3}), Tensor::Scalar(2)});
}

}  // namespace
}  // namespace opdock::testing
