// Batches of sets. The last axis of a dense or a sparse tensor lists the members of one set.
//
// A batch becomes one sorted list of pairs of a set's number and a member. An operation on all its
// sets is then a single merge of two such lists.
#include <compare>

#include "drivers/sparse_tensor.h"

namespace portable {
namespace {

// The sets of one argument, numbered in row-major order.
struct Sets {
  od::Tensor values;
  od::DimVector batch;
  std::span<int64_t> set_of_value;
};

Sets DenseSets(od::Call& call, od::Tensor values) {
  RequireMinRank(values, 2, "a batch of sets");
  const Sets sets{values, values.dims().first(values.rank() - 1),
                  call.Scratch<int64_t>(values.size())};
  const int64_t width = values.dims().back();
  for (int64_t set = 0; set * width < values.size(); ++set)
    std::fill_n(sets.set_of_value.begin() + set * width, width, set);
  return sets;
}

// The indices, values and shape are the inputs from `first` on.
Sets SparseSets(od::Call& call, int first, bool must_be_ordered) {
  const od::Tensor values = call.input(first + 1);
  const SparseIndices entries(call, call.input(first), values, call.input(first + 2));
  od::Require(entries.rank() >= 2, "a batch of sets must have at least rank 2, but has shape ",
              entries.dims());
  if (must_be_ordered) entries.RequireOrdered();
  return {values, entries.dims().first(entries.rank() - 1), entries.Rows(call, entries.rank() - 1)};
}

// Key is int64_t or std::string_view.
template <class Key>
struct Member {
  int64_t set;
  Key key;

  friend auto operator<=>(const Member&, const Member&) = default;
};

// In order, and each once.
template <class Key>
std::span<Member<Key>> Members(od::Call& call, const Sets& sets) {
  const std::span<Member<Key>> members = call.Scratch<Member<Key>>(sets.values.size());
  const auto* keys = [&] {
    if constexpr (std::is_integral_v<Key>) {
      return ElementsAs<int64_t>(call, sets.values);
    } else {
      return Elements<od::String>(sets.values);
    }
  }();
  for (size_t i = 0; i < members.size(); ++i) members[i] = {sets.set_of_value[i], keys[i]};
  const bool is_grouped = std::ranges::is_sorted(sets.set_of_value);
  for (auto first = members.begin(); first != members.end();) {
    auto last = is_grouped ? first : members.end();
    while (last != members.end() && last->set == first->set) ++last;
    std::sort(first, last);
    first = last;
  }
  return {members.begin(), std::unique(members.begin(), members.end())};
}

// Calls `body.operator()<Key>()` with the type in which to compare elements of `dtype`.
template <class Body>
void WithKey(od_dtype dtype, const Body& body) {
  if (dtype == OD_STRING) return body.template operator()<std::string_view>();
  body.template operator()<int64_t>();
}

template <class Key>
void OutputSets(od::Call& call, od::Dims batch, std::span<const Member<Key>> members) {
  const int64_t last = std::ssize(batch);
  int64_t* index = call.Output<int64_t>(0, Sizes(members.size(), last + 1)).data();
  int64_t largest = 0;
  for (size_t i = 0; i < members.size(); ++i, index += last + 1) {
    if (i > 0 && members[i].set == members[i - 1].set) {
      std::copy_n(index - (last + 1), last + 1, index);
      ++index[last];
    } else {
      Unravel(members[i].set, batch, index);
      index[last] = 0;
    }
    largest = std::max(largest, index[last] + 1);
  }
  const od::MutableTensor values = call.Output(1, Sizes(members.size()));
  if constexpr (std::is_integral_v<Key>) {
    const ResultAs<int64_t> numbers(call, values);
    std::ranges::transform(members, numbers.data(), &Member<Key>::key);
    numbers.Finish();
  } else {
    std::ranges::transform(members, MutableElements<od::String>(values), &Member<Key>::key);
  }
  OutputVector(call, 2, JoinDims(batch, Sizes(largest)));
}

class SetOperation {
 public:
  explicit SetOperation(const od::Node& node)
      : is_first_sparse_(node.op().starts_with("Sparse")),
        is_second_sparse_(node.op().ends_with("SparseSetOperation")),
        validates_(node.Bool("validate_indices")),
        operation_(node.Str("set_operation")) {
    for (char& c : operation_) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
    od::Require(operation_ == "a-b" || operation_ == "b-a" || operation_ == "intersection" ||
                    operation_ == "union",
                "set_operation must be a-b, b-a, intersection or union, but is '", operation_, "'");
  }

  void operator()(od::Call& call) const {
    const Sets first = Read(call, 0, is_first_sparse_);
    const Sets second = Read(call, is_first_sparse_ ? 3 : 1, is_second_sparse_);
    od::Require(od::SameDims(first.batch, second.batch), "the batches of sets have shapes ",
                first.batch, " and ", second.batch, ", which must be equal");
    WithKey(first.values.dtype(), [&]<class Key>() {
      std::span<Member<Key>> a = Members<Key>(call, first);
      std::span<Member<Key>> b = Members<Key>(call, second);
      if (operation_ == "b-a") std::swap(a, b);
      const auto result = call.Scratch<Member<Key>>(a.size() + b.size()).begin();
      auto end = result;
      if (operation_ == "union") {
        end = std::set_union(a.begin(), a.end(), b.begin(), b.end(), result);
      } else if (operation_ == "intersection") {
        end = std::set_intersection(a.begin(), a.end(), b.begin(), b.end(), result);
      } else {
        end = std::set_difference(a.begin(), a.end(), b.begin(), b.end(), result);
      }
      OutputSets<Key>(call, first.batch, {result, end});
    });
  }

 private:
  Sets Read(od::Call& call, int input, bool is_sparse) const {
    return is_sparse ? SparseSets(call, input, validates_) : DenseSets(call, call.input(input));
  }

  bool is_first_sparse_;
  bool is_second_sparse_;
  bool validates_;
  std::string operation_;
};

class SetSize {
 public:
  explicit SetSize(const od::Node& node) : validates_(node.Bool("validate_indices")) {}

  void operator()(od::Call& call) const {
    const Sets sets = SparseSets(call, 0, validates_);
    const od::Out<int32_t> sizes = ZeroOutput(call, 0, sets.batch);
    WithKey(sets.values.dtype(), [&]<class Key>() {
      for (const Member<Key>& member : Members<Key>(call, sets)) ++sizes[member.set];
    });
  }

 private:
  bool validates_;
};

}  // namespace

void RegisterSets(od::Plugin& plugin) {
  for (const char* forms : {"DenseToDense", "DenseToSparse", "SparseToSparse"})
    plugin.Kernel<SetOperation>(od::Text(forms, "SetOperation").c_str());
  plugin.Kernel<SetSize>("SetSize");
}

}  // namespace portable
