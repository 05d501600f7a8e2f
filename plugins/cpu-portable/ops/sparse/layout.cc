// Ops that move a sparse tensor's entries, whatever their dtype.
#include "drivers/combine.h"
#include "drivers/copy.h"
#include "drivers/sparse_tensor.h"

namespace portable {
namespace {

class ToDense {
 public:
  explicit ToDense(const od::Node& node) : validates_(node.Bool("validate_indices")) {}

  void operator()(od::Call& call, od::Tensor indices, od::Tensor shape, od::Tensor values,
                  od::Tensor fallback) const {
    od::Require(indices.rank() <= 2, "sparse_indices must have at most rank 2, but has shape ",
                indices.dims());
    const int64_t count = indices.rank() > 0 ? indices.dim(0) : 1;
    RequireDims(shape, Sizes(indices.rank() == 2 ? indices.dim(1) : 1), "output_shape");
    if (values.rank() > 0) RequireDims(values, Sizes(count), "sparse_values");
    fallback.RequireRank(0, "default_value");
    const od::DimVector dims = ShapeArgument(shape, "output_shape");
    const std::span<int64_t> places = ZeroScratch<int64_t>(call, count);
    const std::span<const int64_t> all = AllIndices(call, indices);
    for (int64_t i = 0; i < count; ++i) {
      const od::Dims at = all.subspan(i * dims.size(), dims.size());
      for (size_t axis = 0; axis < dims.size(); ++axis) {
        od::Require(at[axis] >= 0 && at[axis] < dims[axis], "indices[", i, "] = ", at,
                    " is outside shape ", dims);
        places[i] = places[i] * dims[axis] + at[axis];
      }
      od::Require(!validates_ || i == 0 || places[i - 1] < places[i], "indices[", i, "] = ", at,
                  " is repeated or out of order; SparseReorder sorts entries");
    }
    const od::MutableTensor dense = call.Output(0, dims);
    FillWith(call, fallback.bytes(), dense);
    const int64_t size = ElementSize(dense);
    if (values.rank() > 0) return PlaceRows(values.bytes(), places, size, dense.mutable_bytes());
    for (const int64_t place : places)
      std::memcpy(dense.mutable_bytes() + place * size, values.bytes(), size);
  }

 private:
  bool validates_;
};

void Reshape(od::Call& call, od::Tensor indices, od::Tensor shape, od::Tensor new_shape) {
  const SparseIndices entries(call, indices);
  const od::DimVector old = ShapeArgument(shape, "input_shape");
  RequireDims(shape, Sizes(entries.rank()), "input_shape");
  od::DimVector dims = IndexVector(new_shape, "new_shape");
  int64_t known = 1;
  for (const int64_t size : dims) {
    od::Require(size >= -1, "new_shape ", dims, " has a size below -1");
    if (size >= 0) known = CheckedMultiply(known, size);
  }
  const int64_t count = od::Product(old);
  const int64_t unknown = std::ranges::count(dims, -1);
  od::Require(unknown == 0 ? known == count : unknown == 1 && known > 0 && count % known == 0,
              "shape ", old, " cannot become ", dims);
  if (unknown == 1) std::ranges::replace(dims, -1, count / known);
  OutputIndices(call, 1, new_shape.dims(), dims);
  if (od::SameDims(old, dims)) return call.Share(0, indices);
  od::Require(count > 0 || entries.size() == 0, "an empty sparse tensor cannot have entries");
  const od::DimVector from = DenseStrides(old);
  const od::DimVector to = DenseStrides(dims);
  int64_t* next = call.Output<int64_t>(0, Sizes(entries.size(), dims.size())).data();
  for (int64_t i = 0; i < entries.size(); ++i) {
    int64_t place = entries.Offset(i, from);
    for (const int64_t stride : to) {
      *next++ = place / stride;
      place %= stride;
    }
  }
}

// The ragged op has a vector of rows for its indices, and their number for its shape.
void FillEmptyRows(od::Call& call, od::In<int64_t> indices, od::Tensor values,
                   od::In<int64_t> shape, od::Tensor fallback) {
  const bool is_ragged = indices.rank() == 1 && shape.rank() == 0;
  if (!is_ragged) {
    indices.RequireRank(2, "indices");
    RequireDims(shape, Sizes(std::max<int64_t>(indices.dim(1), 1)), "dense_shape");
    RequireDims(indices, Sizes(indices.dim(0), shape.size()), "indices");
  }
  RequireDims(values, indices.dims().first(1), "values");
  fallback.RequireRank(0, "default_value");
  const int64_t rank = shape.size();
  const int64_t rows = shape[0];
  const od::Out<bool> is_empty = call.Output<bool>(2, Sizes(rows));
  const std::span<int64_t> starts = ZeroScratch<int64_t>(call, rows);
  bool is_ordered = true;
  for (int64_t i = 0; i < values.size(); ++i) {
    const int64_t row = indices[i * rank];
    od::Require(row >= 0 && row < rows, "entry ", i, " is in row ", row, ", which is not in [0, ",
                rows, ")");
    is_ordered = is_ordered && (i == 0 || indices[(i - 1) * rank] <= row);
    ++starts[row];
  }
  int64_t total = 0;
  for (int64_t row = 0; row < rows; ++row) {
    is_empty[row] = starts[row] == 0;
    total += std::max<int64_t>(std::exchange(starts[row], total), 1);
  }
  const od::Out<int64_t> places = call.Output<int64_t>(3, values.dims());
  for (int64_t i = 0; i < values.size(); ++i) places[i] = starts[indices[i * rank]]++;
  if (is_ordered && total == values.size()) {
    call.Share(0, indices);
    return call.Share(1, values);
  }
  const od::MutableTensor new_indices =
      ZeroOutput(call, 0, JoinDims(Sizes(total), indices.dims().subspan(1)));
  const od::MutableTensor new_values = call.Output(1, Sizes(total));
  FillWith(call, fallback.bytes(), new_values);
  PlaceRows(indices.bytes(), {places.begin(), places.end()}, RowBytes(indices),
            new_indices.mutable_bytes());
  PlaceRows(values.bytes(), {places.begin(), places.end()}, ElementSize(values),
            new_values.mutable_bytes());
  for (int64_t row = 0; row < rows; ++row) {
    if (is_empty[row]) MutableElements<int64_t>(new_indices)[starts[row] * rank] = row;
  }
}

void FillEmptyRowsGrad(od::Call& call, od::Tensor reverse_index_map, od::Tensor gradient) {
  reverse_index_map.RequireRank(1, "reverse_index_map");
  gradient.RequireRank(1, "grad_values");
  const std::span<const int64_t> places =
      IndicesBelow(call, reverse_index_map, gradient.size(), "reverse_index_map");
  OutputRows(call, 0, gradient, places);
  const std::span<int64_t> targets = ZeroScratch<int64_t>(call, gradient.size());
  for (const int64_t place : places) targets[place] = -1;
  RowCombiner(Combiner::kAdd, gradient.dtype(), 1)
      .Scatter(gradient.bytes(), targets, ZeroOutput(call, 1, {}).mutable_bytes());
}

void Reorder(od::Call& call, od::In<int64_t> indices, od::Tensor values, od::Tensor shape) {
  // Entries may lie outside the shape: feature columns sort before they drop the id -1.
  const SparseIndices entries(call, indices);
  RequireDims(values, Sizes(entries.size()), "the sparse values");
  RequireDims(shape, Sizes(entries.rank()), "the sparse shape");
  const std::span<int64_t> order =
      RowMajorOrder(call, indices.data(), entries.size(), entries.rank());
  OutputRows(call, 0, indices, order);
  OutputRows(call, 1, values, order);
}

class Concat {
 public:
  explicit Concat(const od::Node& node) : axis_(node.Int("concat_dim")) {}

  void operator()(od::Call& call, od::Tensor first) const {
    const int parts = call.input_count() / 3;
    const int64_t rank = SparseIndices(call, first).rank();
    const int axis = Axis(axis_, static_cast<int>(rank), "concat_dim");
    int64_t total = 0;
    for (int part = 0; part < parts; ++part) total += call.input(parts + part).size();
    const int64_t size = ElementSize(call.input(parts));
    int64_t* coordinates = call.Scratch<int64_t>(total * rank).data();
    std::byte* values = call.Scratch<std::byte>(total * size).data();
    od::DimVector dims = IndexVector(call.input(2 * parts), "each shape", rank);
    int64_t offset = 0;
    for (int64_t part = 0, next = 0; part < parts; ++part) {
      const od::Tensor own = call.input(parts + part);
      const SparseIndices entries(call, call.input(part), own, call.input(2 * parts + part));
      if (entries.rank() == rank) dims[axis] = entries.dims()[axis];
      od::Require(od::SameDims(entries.dims(), dims), "shape ", entries.dims(),
                  " differs from the first off axis ", axis);
      std::copy_n(own.bytes(), own.byte_size(), values + next * size);
      for (int64_t i = 0; i < entries.size(); ++i, ++next) {
        std::ranges::copy(entries[i], coordinates + next * rank);
        coordinates[next * rank + axis] += offset;
      }
      offset = CheckedAdd(offset, dims[axis]);
    }
    dims[axis] = offset;
    const std::span<int64_t> order = RowMajorOrder(call, coordinates, total, rank);
    PickRows(call, reinterpret_cast<std::byte*>(coordinates), order, rank * sizeof(int64_t),
             call.Output(0, Sizes(total, rank)).mutable_bytes());
    PickRows(call, values, order, size, call.Output(1, Sizes(total)).mutable_bytes());
    OutputIndices(call, 2, Sizes(rank), dims);
  }

 private:
  int64_t axis_;
};

// Outputs the entries within a box, as part `part` of the `parts` that the op has.
void OutputBox(od::Call& call, const SparseIndices& entries, od::Tensor values, od::Dims start,
               od::Dims size, int part, int parts) {
  const std::span<int64_t> kept = call.Scratch<int64_t>(entries.size());
  int64_t count = 0;
  for (int64_t i = 0; i < entries.size(); ++i) {
    bool is_inside = true;
    for (int64_t axis = 0; axis < entries.rank(); ++axis) {
      is_inside = is_inside && entries[i][axis] >= start[axis] &&
                  entries[i][axis] - start[axis] < size[axis];
    }
    if (is_inside) kept[count++] = i;
  }
  int64_t* next = call.Output<int64_t>(part, Sizes(count, entries.rank())).data();
  for (const int64_t i : kept.first(count))
    next = std::ranges::transform(entries[i], start, next, std::minus()).out;
  OutputRows(call, parts + part, values, kept.first(count));
  OutputIndices(call, 2 * parts + part, Sizes(entries.rank()), size);
}

void Slice(od::Call& call, od::Tensor indices, od::Tensor values, od::Tensor shape,
           od::Tensor begin, od::Tensor extent) {
  // Entries may lie outside the shape: this is how feature columns drop the id -1.
  const SparseIndices entries(call, indices);
  RequireDims(values, Sizes(entries.size()), "the sparse values");
  const od::DimVector dims = IndexVector(shape, "the sparse shape", entries.rank());
  const od::DimVector start = IndexVector(begin, "start", entries.rank());
  od::DimVector size = IndexVector(extent, "size", entries.rank());
  for (size_t axis = 0; axis < size.size(); ++axis) {
    od::Require(dims[axis] >= 0 && start[axis] >= 0 && size[axis] >= 0,
                "the shape, start and size must not be negative");
    size[axis] = std::clamp<int64_t>(dims[axis] - start[axis], 0, size[axis]);
  }
  OutputBox(call, entries, values, start, size, 0, 1);
}

void Split(od::Call& call, od::Tensor split_dim, od::Tensor indices, od::Tensor values,
           od::Tensor shape) {
  const SparseIndices entries(call, indices, values, shape);
  const int axis =
      Axis(OneIndex(split_dim, "split_dim"), static_cast<int>(entries.rank()), "split_dim");
  const int parts = call.output_count() / 3;
  const int64_t length = entries.dims()[axis];
  od::Require(parts <= length, "num_split ", parts, " exceeds the size ", length);
  od::DimVector start(entries.rank(), 0);
  od::DimVector size(entries.dims());
  for (int part = 0; part < parts; ++part) {
    size[axis] = length / parts + (part < length % parts ? 1 : 0);
    OutputBox(call, entries, values, start, size, part, parts);
    start[axis] += size[axis];
  }
}

void SliceGrad(od::Call& call, od::Tensor gradient, od::Tensor input_indices, od::Tensor begin,
               od::Tensor output_indices) {
  const SparseIndices input(call, input_indices);
  const od::DimVector start = IndexVector(begin, "input_start", input.rank());
  gradient.RequireRank(1, "backprop_val_grad");
  RequireDims(output_indices, Sizes(gradient.size(), input.rank()), "output_indices");
  const SparseIndices output(call, output_indices);
  const std::span<int64_t> picks = call.Scratch<int64_t>(input.size());
  od::DimVector moved(start);
  for (int64_t i = 0, next = 0; i < input.size(); ++i) {
    std::ranges::transform(input[i], start, moved.begin(), std::minus());
    picks[i] = next < output.size() && od::SameDims(moved, output[next]) ? next++ : -1;
  }
  PickRows(call, gradient.bytes(), picks, ElementSize(gradient),
           ZeroOutput(call, 0, Sizes(input.size())).mutable_bytes());
}

}  // namespace

void RegisterSparseLayout(od::Plugin& plugin) {
  plugin.Kernel<ToDense>("SparseToDense");
  plugin.Kernel<Reshape>("SparseReshape");
  for (const char* kind : {"Sparse", "Ragged"}) {
    plugin.Kernel<FillEmptyRows>(od::Text(kind, "FillEmptyRows").c_str());
    plugin.Kernel<FillEmptyRowsGrad>(od::Text(kind, "FillEmptyRowsGrad").c_str(),
                                     {od::Where("T", kNumbers)});
  }
  plugin.Kernel<Reorder>("SparseReorder");
  plugin.Kernel<Concat>("SparseConcat");
  plugin.Kernel<Slice>("SparseSlice");
  plugin.Kernel<Split>("SparseSplit");
  plugin.Kernel<SliceGrad>("SparseSliceGrad");
}

}  // namespace portable
