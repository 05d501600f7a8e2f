"""One node for each op that the benchmark's models and other common ones spend time in.

The sizes are those of a network for images or text at a small batch. Ops that only steer a run or
compute shapes are timed by the group `overhead`, and the optimizers by groups of their own.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from c_api import BFLOAT16, FLOAT16, FLOAT32, INT32, Array, Attr, Graph, Output, Type

IMAGES = (8, 56, 56, 64)
PICTURES = (8, 224, 224, 3)
TOKENS = (8, 128, 768)
LOGITS = (256, 1000)
WINDOW = [1, 3, 3, 1]
SAME: dict[str, Attr] = {"strides": [1, 1, 1, 1], "padding": "SAME"}
HALVING: dict[str, Attr] = {"strides": [1, 2, 2, 1], "padding": "SAME"}

# Adds a node, and returns the output to fetch.
Builder = Callable[[Graph], Output]
# A tuple is the shape of fed floats, and an integer or a list is a constant of int32.
Operand = tuple[int, ...] | list[int] | list[list[int]] | int | Builder


def floats(dims: tuple[int, ...], seed: int = 0) -> Array:
    """Positive, so that every op is defined on them."""
    return np.random.default_rng(seed).random(dims, np.float32) + np.float32(0.5)


def ids(limit: int, *dims: int, dtype: str = "int32", ordered: bool = False) -> Builder:
    def add(graph: Graph) -> Output:
        values = np.random.default_rng(1).integers(0, limit, dims).astype(dtype)
        return graph.input(np.sort(values) if ordered else values)

    return add


def flags(*dims: int) -> Builder:
    return ids(2, *dims, dtype="bool")


def texts(count: int, words: int) -> Builder:
    def add(graph: Graph) -> Output:
        numbers = np.random.default_rng(1).integers(0, 5000, (count, words))
        lines = [" ".join(f"w{number}" for number in row) for row in numbers]
        return graph.input(np.array(lines, object))

    return add


def operand(graph: Graph, spec: Operand) -> Output:
    if isinstance(spec, tuple):
        return graph.input(floats(spec, graph.count))
    return spec(graph) if callable(spec) else graph.constant(spec, "int32")


def node(op: str, *specs: Operand, **attrs: Attr) -> Builder:
    def add(graph: Graph) -> Output:
        return graph.add(op, *(operand(graph, spec) for spec in specs), **attrs)

    return add


def of_list(op: str, pieces: list[Operand], *others: Operand, **attrs: Attr) -> Builder:
    def add(graph: Graph) -> Output:
        listed = [operand(graph, piece) for piece in pieces]
        return graph.add(op, listed, *(operand(graph, spec) for spec in others), **attrs)

    return add


def in_pieces(op: str, count: int, *specs: Operand, **attrs: Attr) -> Builder:
    """The sum of all outputs, since neither library need make those that nothing reads."""

    def add(graph: Graph) -> Output:
        operation = node(op, *specs, **attrs)(graph).operation
        return graph.add("AddN", [Output(operation, index) for index in range(count)])

    return add


def cast(source: Operand, *dtypes: int) -> Builder:
    """Through each dtype in turn."""
    step = node("Cast", source, DstT=Type(dtypes[0]))
    return cast(step, *dtypes[1:]) if dtypes[1:] else step


def lengths(strings: Builder) -> Builder:
    return node("StringLength", strings)


def values(sparse: Builder) -> Builder:
    return lambda graph: Output(sparse(graph).operation, 1)


def grid(rows: int, columns: int) -> Builder:
    """The indices of a sparse matrix that has every element."""
    return lambda graph: graph.input(np.argwhere(np.ones((rows, columns))))


def full(rows: int, columns: int, limit: int) -> list[Operand]:
    def shape(graph: Graph) -> Output:
        return graph.constant([rows, columns], "int64")

    return [grid(rows, columns), ids(limit, rows * columns), shape]


def fused_product(graph: Graph) -> Output:
    a, b, bias = (operand(graph, dims) for dims in [(256, 768), (768, 768), (768,)])
    return graph.add("_FusedMatMul", a, b, [bias], fused_ops=["BiasAdd", "Relu"])


def boxes(count: int) -> Builder:
    def add(graph: Graph) -> Output:
        corners = (floats((count, 2)) - 0.5) * 0.8
        return graph.input(np.hstack([corners, corners + floats((count, 2), 1) * 0.12]))

    return add


def scalar(value: float | str) -> Builder:
    return lambda graph: graph.constant(value, "object" if isinstance(value, str) else "float32")


def max_pool_gradient(graph: Graph) -> Output:
    x = operand(graph, IMAGES)
    y = graph.add("MaxPool", x, ksize=WINDOW, **HALVING)
    return graph.add("MaxPoolGrad", x, y, y, ksize=WINDOW, **HALVING)


def stitch(graph: Graph) -> Output:
    halves = np.random.default_rng(1).permutation(16_384).astype("int32").reshape(2, -1)
    rows = [operand(graph, (8192, 64)) for _ in halves]
    return graph.add("DynamicStitch", [graph.input(half) for half in halves], rows)


def from_table(graph: Graph) -> Output:
    table, rows = graph.variable([1_000_000, 16]), ids(1_000_000, 256, 26)(graph)
    return graph.add("ResourceGather", table.handle, rows, dtype=Type(FLOAT32))


def into_table(op: str, graph: Graph) -> Output:
    table, rows = graph.variable([100_000, 64]), ids(100_000, 8192)(graph)
    graph.targets.append(graph.add(op, table.handle, rows, operand(graph, (8192, 64))))
    return graph.add(
        "ResourceGather", table.handle, graph.constant([0], "int32"), dtype=Type(FLOAT32)
    )


def split_words(graph: Graph) -> Output:
    return Output(node("StringSplit", texts(256, 50), scalar(" "))(graph).operation, 1)


def noise(op: str) -> Builder:
    return node(op, list(TOKENS), dtype=Type(FLOAT32), seed=1)


def matrices(*dims: int) -> Builder:
    """Symmetric and positive definite, so that every decomposition takes them."""

    def add(graph: Graph) -> Output:
        x = floats(dims) - np.float32(1)
        return graph.input(x @ np.swapaxes(x, -1, -2) + np.eye(dims[-1], dtype=np.float32))

    return add


def photo_file(encoder: str) -> Builder:
    """Both libraries encode it only once, but the fed text keeps them from decoding it once too."""

    def add(graph: Graph) -> Output:
        waves = np.sin(np.arange(480 * 640 * 3).reshape(480, 640, 3) / 637) * 100 + 120
        file = graph.add(encoder, graph.constant(waves + floats(waves.shape) * 8, "uint8"))
        return graph.add("StringJoin", [file, graph.input(np.array("", object))])

    return add


def spectra(*dims: int) -> Builder:
    return node("Complex", dims, dims)


UNARY = "Abs Erfc Exp Floor IsNan Log Neg Reciprocal Relu Relu6 Rsqrt Sigmoid Sign Sqrt Square Tanh"
BINARY = (
    "AddV2 Equal FloorDiv FloorMod Greater Less Maximum Minimum Mul Pow RealDiv Relu6Grad ReluGrad "
    "RsqrtGrad SigmoidGrad SquaredDifference Sub TanhGrad"
)
SEGMENTS = ((50_000, 64), ids(50_000, 16_384), ids(1024, 16_384, ordered=True))

NODES: dict[str, Builder] = {
    **{op: node(op, IMAGES) for op in UNARY.split()},
    **{op: node(op, IMAGES, IMAGES) for op in BINARY.split()},
    **{op: node(op, flags(*IMAGES), flags(*IMAGES)) for op in ("LogicalAnd", "LogicalOr")},
    **{op: node(op, flags(*IMAGES), IMAGES, IMAGES) for op in ("Select", "SelectV2")},
    **{f"{op}-rows": node(op, TOKENS, 2) for op in ("ArgMax", "Cumsum", "Max", "Mean", "Sum")},
    **{f"{op}-pixels": node(op, IMAGES, [1, 2]) for op in ("Max", "Mean", "Sum")},
    **{op: node(op, flags(*TOKENS), 2) for op in ("All", "Any")},
    "Prod": node("Prod", IMAGES, 3),
    "AddN": of_list("AddN", [IMAGES] * 3),
    "BiasAdd": node("BiasAdd", IMAGES, (64,)),
    "BiasAddGrad": node("BiasAddGrad", IMAGES),
    "Softmax": node("Softmax", (96, 128, 128)),
    "SoftmaxCrossEntropy": node("SoftmaxCrossEntropyWithLogits", LOGITS, LOGITS),
    "SparseCrossEntropy": node("SparseSoftmaxCrossEntropyWithLogits", LOGITS, ids(1000, 256)),
    "Cast-half": cast(IMAGES, FLOAT16, FLOAT32),
    "Cast-bfloat16": cast(IMAGES, BFLOAT16, FLOAT32),
    "Cast-int32": cast(IMAGES, INT32),
    "Cast-uint8": cast(ids(256, *PICTURES, dtype="uint8"), FLOAT32),
    "Cast-bool": cast(flags(*IMAGES), FLOAT32),
    # Products and windows
    "MatMul": node("MatMul", (128, 768), (768, 768)),
    "BatchMatMulV2": node("BatchMatMulV2", (96, 128, 64), (96, 128, 64), adj_y=True),
    "Einsum": of_list("Einsum", [(8, 128, 12, 64)] * 2, equation="aecd,abcd->acbe"),
    "Conv2D": node("Conv2D", IMAGES, (3, 3, 64, 64), **SAME),
    "Conv2DBackpropInput": node(
        "Conv2DBackpropInput", list(IMAGES), (3, 3, 64, 64), IMAGES, **SAME
    ),
    "Conv2DBackpropFilter": node("Conv2DBackpropFilter", IMAGES, [3, 3, 64, 64], IMAGES, **SAME),
    "Depthwise": node("DepthwiseConv2dNative", IMAGES, (3, 3, 64, 1), **SAME),
    "DepthwiseBackpropInput": node(
        "DepthwiseConv2dNativeBackpropInput", list(IMAGES), (3, 3, 64, 1), IMAGES, **SAME
    ),
    "DepthwiseBackpropFilter": node(
        "DepthwiseConv2dNativeBackpropFilter", IMAGES, [3, 3, 64, 1], IMAGES, **SAME
    ),
    "Conv3D": node(
        "Conv3D", (1, 16, 28, 28, 32), (3, 3, 3, 32, 64), strides=[1] * 5, padding="SAME"
    ),
    "AvgPool": node("AvgPool", IMAGES, ksize=WINDOW, **HALVING),
    "MaxPool": node("MaxPool", IMAGES, ksize=WINDOW, **HALVING),
    "MaxPoolGrad": max_pool_gradient,
    "FusedBatchNorm": node("FusedBatchNorm", IMAGES, *[(64,)] * 4, is_training=False),
    "LRN": node("LRN", IMAGES, depth_radius=2, alpha=1e-4, beta=0.75),
    # Moving elements
    "Transpose-matrix": node("Transpose", (1024, 1024), [1, 0]),
    "Transpose-heads": node("Transpose", (8, 128, 12, 64), [0, 2, 1, 3]),
    "Transpose-keys": node("Transpose", (8, 128, 12, 64), [0, 2, 3, 1]),
    "Transpose-to-nchw": node("Transpose", IMAGES, [0, 3, 1, 2]),
    "Transpose-to-nhwc": node("Transpose", (8, 64, 56, 56), [0, 2, 3, 1]),
    "Transpose-from-rgb": node("Transpose", PICTURES, [0, 3, 1, 2]),
    "Transpose-to-rgb": node("Transpose", (8, 3, 224, 224), [0, 2, 3, 1]),
    "Pad": node("Pad", IMAGES, [[0, 0], [1, 1], [1, 1], [0, 0]]),
    "Pad-rgb": node("Pad", PICTURES, [[0, 0], [3, 3], [3, 3], [0, 0]]),
    "Pad-channels": node("Pad", PICTURES, [[0, 0], [0, 0], [0, 0], [0, 1]]),
    "ConcatV2-channels": of_list("ConcatV2", [IMAGES, (8, 56, 56, 32)], 3),
    "ConcatV2-fields": of_list("ConcatV2", [(1024, 16)] * 26, 1),
    "Pack-last": of_list("Pack", [(8, 224, 224)] * 3, axis=3),
    "Split": in_pieces("Split", 4, 1, (256, 2048), num_split=4),
    "Split-rgb": in_pieces("Split", 3, 3, PICTURES, num_split=3),
    "Unpack": in_pieces("Unpack", 128, TOKENS, num=128, axis=1),
    "Slice": node("Slice", IMAGES, [0, 1, 1, 0], [8, 54, 54, 32]),
    "StridedSlice": node("StridedSlice", IMAGES, [0] * 4, list(IMAGES), [1, 2, 2, 1]),
    "StridedSlice-bgr": node(
        "StridedSlice", PICTURES, [0] * 4, [0] * 4, [1, 1, 1, -1], begin_mask=15, end_mask=15
    ),
    "StridedSliceGrad": node(
        "StridedSliceGrad", list(IMAGES), [0] * 4, list(IMAGES), [1, 2, 2, 1], (8, 28, 28, 64)
    ),
    "Tile": node("Tile", (8, 1, 1, 64), [1, 56, 56, 1]),
    "BroadcastTo": node("BroadcastTo", (8, 128, 1), list(TOKENS)),
    "Fill": node("Fill", list(IMAGES), ()),
    "DepthToSpace": node("DepthToSpace", (1, 256, 256, 27), block_size=3),
    "SpaceToDepth": node("SpaceToDepth", PICTURES, block_size=2),
    "MatrixBandPart": node("MatrixBandPart", (96, 128, 128), -1, 0),
    "OneHot": node("OneHot", ids(1000, 1024), 1000, scalar(1), scalar(0)),
    # Indices
    "GatherV2-rows": node("GatherV2", (30_000, 384), ids(30_000, 8, 128), 0),
    "GatherV2-columns": node("GatherV2", LOGITS, ids(1000, 500), 1),
    "GatherNd": node("GatherNd", IMAGES, ids(8, 16_384, 3)),
    "ResourceGather": from_table,
    **{op: partial(into_table, op) for op in ("ResourceScatterAdd", "ResourceScatterSub")},
    "ScatterNd": node("ScatterNd", ids(10_000, 8192, 1), (8192, 64), [10_000, 64]),
    "DynamicStitch": stitch,
    "UnsortedSegmentSum": node("UnsortedSegmentSum", (16_384, 64), ids(4096, 16_384), 4096),
    **{op: node(op, *SEGMENTS) for op in ("SparseSegmentMean", "SparseSegmentSum")},
    "Unique": node("Unique", ids(20_000, 65_536, dtype="int64")),
    "Bincount": node("Bincount", ids(5000, 262_144), 5000, (0,)),
    "Where": node("Where", flags(*LOGITS)),
    **{op: noise(op) for op in ("RandomStandardNormal", "RandomUniform", "TruncatedNormal")},
    "RandomGamma": node("RandomGamma", [256], (1000,), seed=1),
    "RandomPoissonV2": node("RandomPoissonV2", [256], (1000,), seed=1),
    # Matrices and special functions
    **{
        f"{op}-{name}": node(op, matrices(*dims))
        for op in ("Cholesky", "Lu", "Qr", "SelfAdjointEigV2", "Svd")
        for name, dims in [("large", (256, 256)), ("batch", (256, 16, 16))]
    },
    "MatrixTriangularSolve": node("MatrixTriangularSolve", matrices(256, 256), (256, 256)),
    "TridiagonalSolve": node("TridiagonalSolve", (64, 3, 512), (64, 512, 4)),
    **{op: node(op, LOGITS) for op in ("BesselI0e", "BesselJ0", "Dawsn", "Expint", "FresnelCos")},
    **{op: node(op, LOGITS, LOGITS) for op in ("Igamma", "RandomGammaGrad")},
    "EuclideanNorm": node("EuclideanNorm", TOKENS, 2),
    "FFT2D": node("FFT2D", spectra(4, 256, 256)),
    # Images, sound and text
    "DecodeJpeg": node("DecodeJpeg", photo_file("EncodeJpeg")),
    "DecodePng": node("DecodePng", photo_file("EncodePng")),
    **{
        f"{op}-{name}": node(op, source, size, half_pixel_centers=True)
        for op in ("ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic")
        for name, source, size in [
            ("photo", (1, 480, 640, 3), [224, 224]),
            ("features", (1, 56, 56, 64), [112, 112]),
        ]
    },
    "CropAndResize": node("CropAndResize", (1, 480, 640, 3), boxes(128), [0] * 128, [24, 24]),
    "NonMaxSuppressionV2": node("NonMaxSuppressionV2", boxes(2000), (2000,), 200, scalar(0.5)),
    "AudioSpectrogram": node("AudioSpectrogram", (16_000, 1), window_size=480, stride=160),
    "Mfcc": node("Mfcc", (1, 98, 257), 16_000),
    "StringSplit": lengths(split_words),
    "StringToHashBucketFast": node("StringToHashBucketFast", texts(16_384, 2), num_buckets=5000),
    "StringJoin": lengths(of_list("StringJoin", [texts(16_384, 1)] * 2, separator=" ")),
    "StringNGrams": lengths(node(
        "StringNGrams", texts(16_384, 1), [0, 16_384], separator=" ", ngram_widths=[2],
        left_pad="", right_pad="", pad_width=0, preserve_short_sequences=False,
    )),
    "UnicodeTranscode": lengths(node(
        "UnicodeTranscode", texts(4096, 16), input_encoding="UTF-8", output_encoding="UTF-16-BE"
    )),
    # Sets, counts and sequences
    "DenseToDenseSetOperation": values(node(
        "DenseToDenseSetOperation", ids(1000, 1024, 50), ids(500, 1024, 20), set_operation="union"
    )),
    "SetSize": node("SetSize", *full(1024, 50, 100)),
    "DenseCountSparseOutput": values(
        node("DenseCountSparseOutput", ids(5000, 256, 512), (0,), binary_output=False)
    ),
    "EditDistance": node("EditDistance", *full(64, 120, 28), *full(64, 100, 27)),
    "CTCLoss": node("CTCLoss", (200, 16, 29), *full(16, 40, 28)[:2], [200] * 16),
    "CTCBeamSearchDecoder": values(
        node("CTCBeamSearchDecoder", (200, 4, 29), [200] * 4, beam_width=32, top_paths=1)
    ),
    # Rarer windows, and fused ops
    **{
        op: node(op, IMAGES, pooling_ratio=[1.0, 1.44, 1.44, 1.0], deterministic=True, seed=1)
        for op in ("FractionalAvgPool", "FractionalMaxPool")
    },
    "ExtractVolumePatches": node(
        "ExtractVolumePatches", (2, 16, 32, 32, 8), ksizes=[1, 2, 2, 2, 1], strides=[1] * 5,
        padding="SAME",
    ),
    "Conv": node("Conv", IMAGES, (3, 3, 64, 64), **SAME),
    "FusedPadConv2D": node(
        "FusedPadConv2D", IMAGES, [[0, 0], [1, 1], [1, 1], [0, 0]], (3, 3, 64, 64), mode="REFLECT",
        strides=[1] * 4, padding="VALID",
    ),
    "_FusedMatMul": fused_product,
}  # fmt: skip


def workload(graph: Graph, name: str) -> tuple[Callable[[], None], Output]:
    result = NODES[name](graph)
    run = graph.runner([result], graph.targets)
    return run, graph.add("Cast", result, DstT=Type(FLOAT32))
