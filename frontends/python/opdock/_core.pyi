import enum
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self, SupportsFloat, overload, type_check_only

from opdock._records import (
    AppliedSignature,
    Comparison,
    Config,
    FunctionRef,
    OpInfo,
    Placement,
    PluginInfo,
    Span,
)
from opdock._types import (
    Array,
    ArrayLike,
    Body,
    DTypeLike,
    Feeds,
    Fetch,
    Fetches,
    Input,
    Path,
    RuntimeLike,
    Shape,
    ShapeLike,
    Signatures,
    Target,
    Tensors,
)
from opdock.train import Schedule

__version__: str

class DType(enum.Enum):
    float16 = ...
    bfloat16 = ...
    float32 = ...
    float64 = ...
    int8 = ...
    int16 = ...
    int32 = ...
    int64 = ...
    uint8 = ...
    uint16 = ...
    uint32 = ...
    uint64 = ...
    bool = ...
    string = ...
    complex64 = ...
    complex128 = ...
    qint8 = ...
    quint8 = ...
    qint16 = ...
    quint16 = ...
    qint32 = ...
    resource = ...
    variant = ...
    float8_e5m2 = ...
    float8_e4m3fn = ...
    float8_e4m3fnuz = ...
    float8_e4m3b11fnuz = ...
    float8_e5m2fnuz = ...
    int4 = ...
    uint4 = ...

class Runtime:
    """A set of loaded plugins and the threads that they share. Thread-safe."""
    def __init__(self, config: Config | Path | None = None) -> None:
        """By default, from Config.from_environment()."""
    @property
    def threads(self) -> int: ...
    def plugins(self) -> list[PluginInfo]: ...
    def ops(self) -> list[OpInfo]: ...
    def swap(self, plugin: str, library: Path | None = None, *, trial: bool = False) -> None:
        """Loads a plugin anew under live sessions. If the build is refused, the old one stays.

        With `trial`, it must first replay recent runs in a child process, as a watched build does.
        """
    def roll_back(self, plugin: str) -> None:
        """Goes back to the build before the last swap."""
    def apply(self, config: Config | Path) -> None:
        """Takes on another config under live sessions. `threads` cannot change."""
    def wait_for_build(self, plugin: str, build_id: str, timeout: float = 10.0) -> None:
        """Returns once this build of a watched plugin serves new runs."""
    def shadow_report(self) -> Comparison:
        """What the config's shadow has found. Closing a session waits for its last sample."""
    def status(self) -> dict[str, Any]:
        """The config in effect, builds, fallbacks, swaps, the shadow's report and memory."""

def build_id_of(library: Path) -> str: ...

class Operation:
    """A node. It keeps its graph alive, and never changes."""
    @property
    def name(self) -> str: ...
    @property
    def op(self) -> str: ...
    @property
    def device(self) -> str: ...
    @property
    def attrs(self) -> dict[str, Any]: ...
    @property
    def inputs(self) -> list[Output]: ...
    @property
    def control_inputs(self) -> list[Operation]: ...
    @property
    def outputs(self) -> list[Output]: ...

@type_check_only
class _Operand:
    """Each operator adds an op. `==` compares the objects, so that they can be keys."""

    __array_ufunc__: None
    __iter__: None
    def __add__(self, other: Input) -> Output: ...
    def __radd__(self, other: Input) -> Output: ...
    def __sub__(self, other: Input) -> Output: ...
    def __rsub__(self, other: Input) -> Output: ...
    def __mul__(self, other: Input) -> Output: ...
    def __rmul__(self, other: Input) -> Output: ...
    def __truediv__(self, other: Input) -> Output: ...
    def __rtruediv__(self, other: Input) -> Output: ...
    def __floordiv__(self, other: Input) -> Output: ...
    def __rfloordiv__(self, other: Input) -> Output: ...
    def __mod__(self, other: Input) -> Output: ...
    def __rmod__(self, other: Input) -> Output: ...
    def __pow__(self, other: Input) -> Output: ...
    def __rpow__(self, other: Input) -> Output: ...
    def __matmul__(self, other: Input) -> Output: ...
    def __rmatmul__(self, other: Input) -> Output: ...
    def __and__(self, other: Input) -> Output: ...
    def __rand__(self, other: Input) -> Output: ...
    def __or__(self, other: Input) -> Output: ...
    def __ror__(self, other: Input) -> Output: ...
    def __lt__(self, other: Input) -> Output: ...
    def __le__(self, other: Input) -> Output: ...
    def __gt__(self, other: Input) -> Output: ...
    def __ge__(self, other: Input) -> Output: ...
    def __neg__(self) -> Output: ...
    def __abs__(self) -> Output: ...
    def __invert__(self) -> Output: ...
    def __getitem__(self, key: Any) -> Output: ...

class Output(_Operand):
    """One output of an operation, with its static shape."""
    @property
    def name(self) -> str: ...
    @property
    def operation(self) -> Operation: ...
    @property
    def graph(self) -> Graph: ...
    @property
    def index(self) -> int: ...
    @property
    def dtype(self) -> DType | None:
        """None if no plugin defines the op."""
    @property
    def shape(self) -> Shape: ...
    @property
    def held_dtype(self) -> DType | None:
        """For a resource handle, the dtype of the variable behind it."""
    @property
    def held_shape(self) -> Shape: ...

class Graph:
    """It only grows, and each operation is checked as it is added. Thread-safe."""
    def __init__(self, runtime: RuntimeLike = None) -> None: ...
    def operation(self, name: str) -> Operation: ...
    def output(self, name: str) -> Output:
        """By "node" or "node:index"."""
    def operations(self) -> list[Operation]: ...
    def import_graph_def(
        self,
        graph_def: bytes | str,
        *,
        prefix: str = "",
        input_map: Mapping[str, Fetch] | None = None,
    ) -> None:
        """Adds a GraphDef: bytes are the binary format, and str the text format."""
    def to_bytes(self) -> bytes: ...
    def to_text(self) -> str: ...
    def gradients(
        self,
        ys: Iterable[Fetch],
        xs: Iterable[Fetch],
        seeds: Iterable[Fetch] = (),
        *,
        scope: str = "",
    ) -> list[Output | None]:
        """For each x, the sum over the ys of dy/dx. None if a StopGradient cuts every path."""
    def set_gradient(self, function: str, gradient: str) -> None: ...

class Scope:
    """Where builders put their operations: a graph, a name prefix and control dependencies."""
    def __init__(self, graph: Graph | RuntimeLike = None) -> None:
        """Anything but a Graph starts a new one."""
    @property
    def graph(self) -> Graph: ...
    def within(self, prefix: str) -> Scope:
        """Names in the result begin with "prefix/"."""
    def named(self, name: str) -> Scope:
        """For one operation, which gets exactly this name after the prefix."""
    def after(self, operations: Iterable[Target]) -> Scope: ...

class Trace:
    """Collects the spans of the runs that it is passed to. It prints as the costliest nodes."""
    def __init__(self) -> None: ...
    @property
    def spans(self) -> list[Span]: ...
    @property
    def builds(self) -> dict[str, str]:
        """The build id of each plugin that served the last run."""
    def write(self, path: Path) -> None:
        """In the Trace Event format, which Perfetto opens."""

class Session:
    """Runs a graph, and holds its variables. Many threads may run at once."""
    def __init__(self, graph: Graph, *, threads: int = 0, timeout: float | None = None) -> None: ...
    @property
    def graph(self) -> Graph: ...
    @overload
    def run(
        self,
        fetches: Fetch,
        feeds: Feeds | None = None,
        targets: Iterable[Target] = (),
        *,
        timeout: float | None = None,
        trace: Trace | None = None,
    ) -> Array:
        """Computes one fetch or a list of them, and runs the targets."""
    @overload
    def run(
        self,
        fetches: Fetches = (),
        feeds: Feeds | None = None,
        targets: Iterable[Target] = (),
        *,
        timeout: float | None = None,
        trace: Trace | None = None,
    ) -> list[Array]: ...
    def explain(
        self,
        fetches: Iterable[Fetch] = (),
        feeds: Iterable[Fetch] = (),
        targets: Iterable[Target] = (),
    ) -> list[Placement]:
        """Where each node of such a run would go. It runs nothing."""
    def compare(
        self,
        against: Config | Path,
        fetches: Iterable[Fetch] = (),
        feeds: Feeds | None = None,
        targets: Iterable[Target] = (),
        *,
        tolerance: float = 1e-4,
    ) -> Comparison:
        """Rehearses a run on copies of the state, with this runtime's plugins and with others."""
    def export(
        self,
        folder: Path,
        signatures: Signatures,
        *,
        init_ops: Iterable[Target] = (),
        assets: Mapping[Any, Path] | None = None,
    ) -> None:
        """Writes a SavedModel. `assets` has a file for each string tensor that an init op reads."""
    def close(self) -> None:
        """Ends the runs in progress with CancelledError. Later runs fail."""
    def __enter__(self) -> Self: ...
    def __exit__(self, *exception: object) -> None: ...

class Signature:
    """A way to call a model."""
    @property
    def inputs(self) -> dict[str, Output]: ...
    @property
    def outputs(self) -> dict[str, Output]: ...
    def __call__(self, sole_input: ArrayLike = ..., /, **inputs: ArrayLike) -> dict[str, Array]: ...
    def run(
        self,
        inputs: Mapping[str, ArrayLike] | None = None,
        *,
        timeout: float | None = None,
        trace: Trace | None = None,
    ) -> dict[str, Array]: ...

class Model:
    """What `load` returns. Thread-safe."""
    @property
    def runtime(self) -> Runtime: ...
    @property
    def graph(self) -> Graph: ...
    @property
    def session(self) -> Session: ...
    @property
    def tags(self) -> list[str]: ...
    @property
    def signatures(self) -> dict[str, Signature]: ...
    def __call__(self, sole_input: ArrayLike = ..., /, **inputs: ArrayLike) -> dict[str, Array]:
        """Calls "serving_default", or the only signature."""
    def variables(self) -> list[Operation]: ...
    def apply(self, inputs: Tensors, signature: str = "", *, prefix: str = "") -> AppliedSignature:
        """Adds a copy of a signature's nodes that reads these tensors of the model's graph."""
    def export(self, folder: Path, signatures: Signatures | None = None) -> None:
        """Writes a SavedModel with these signatures, or else with the model's own."""
    def save(self, prefix: Path) -> None: ...
    def restore(self, prefix: Path) -> None: ...

def load(
    path: Path,
    runtime: RuntimeLike = None,
    *,
    tags: Sequence[str] | None = None,
    checkpoint: Path | None = None,
    allow_no_checkpoint: bool = False,
    threads: int = 0,
    timeout: float | None = None,
) -> Model:
    """Opens a SavedModel, a MetaGraph or a GraphDef, restores it, and runs its init op."""

# opdock.train presents these.

class Variable(_Operand):
    """As an input or a fetch, it stands for its value."""
    @property
    def name(self) -> str: ...
    @property
    def dtype(self) -> DType: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def trainable(self) -> bool: ...
    @property
    def handle(self) -> Output: ...
    @property
    def value(self) -> Output: ...
    @property
    def initializer(self) -> Operation: ...

class Variables:
    """The state of a model: what `minimize` trains and adds to, and what a Saver saves."""
    def __init__(self) -> None: ...
    def add(
        self, scope: Scope, name: str, initial: Input, *, trainable: bool = True
    ) -> Variable: ...
    def adopt(
        self,
        scope: Scope,
        handles: Iterable[Target],
        *,
        trainable: str | Sequence[str] | None = None,
        frozen: str | Sequence[str] | None = None,
    ) -> list[Variable]:
        """Adds variables that the graph has already, such as those of an AppliedSignature.

        The last two are shell patterns for names, each of which must match. By default all
        variables of real numbers are trainable. A batch norm's moving mean and variance never are.
        """
    def all(self) -> list[Variable]: ...
    def initializers(self) -> list[Operation]: ...

class Ranks:
    """This process's place in a job that trains one model on different data."""
    @overload
    def __init__(self) -> None: ...
    @overload
    def __init__(self, runtime: Runtime) -> None:
        """A job of one if the runtime lacks the mpi plugin."""
    @property
    def rank(self) -> int: ...
    @property
    def size(self) -> int: ...
    def mean(self, scope: Scope, values: Iterable[Fetch]) -> list[Output]: ...
    def from_first(self, scope: Scope, values: Iterable[Fetch]) -> list[Output]: ...
    def gather(self, scope: Scope, rows: Fetch) -> Output: ...

def for_launcher(config: Config | Path | None = None) -> Config:
    """The config, with the mpi plugin if an MPI launcher started this process."""

class RecordReader:
    """Yields batches of the records of TFRecord files, as arrays of bytes."""
    def __init__(
        self,
        files: Path | Iterable[Path],
        batch_size: int = 1,
        *,
        shuffle_buffer: int = 1,
        seed: int = 0,
        epochs: int | None = 1,
        shard: int = 0,
        shards: int = 1,
        skip: int = 0,
        prefetch: int = 2,
    ) -> None:
        """`epochs=None` has no end. To resume, `skip` the batches that were used before."""
    def __iter__(self) -> Self: ...
    def __next__(self) -> Array: ...

def parse_examples(
    scope: Scope, serialized: Fetch, features: dict[str, tuple[DTypeLike, ShapeLike]]
) -> dict[str, Output]:
    """Parses a vector of tf.train.Example messages. A feature is float32, int64 or string."""

class EventWriter:
    """Writes a file for TensorBoard. Each call appends to it at once."""
    def __init__(self, folder: Path, *, resumes_at: int | None = None) -> None:
        """TensorBoard hides what earlier runs logged from the step `resumes_at` on."""
    @property
    def path(self) -> str: ...
    def add_scalar(self, tag: str, value: SupportsFloat, step: int) -> None: ...
    def add_histogram(self, tag: str, values: ArrayLike, step: int) -> None: ...
    def add_graph(self, graph: Graph) -> None: ...

class Saver:
    """Keeps the latest checkpoints of the variables, also of those that join them later."""
    def __init__(
        self,
        scope: Scope,
        variables: Variables,
        folder: Path,
        *,
        keep: int = 3,
        ranks: Ranks | None = None,
    ) -> None: ...
    def save(self, session: Session, step: int) -> str:
        """Writes "ckpt-<step>", and returns its prefix."""
    def restore(self, session: Session, prefix: Path) -> None: ...
    def restore_or_initialize(self, session: Session) -> str | None: ...

def latest_checkpoint(folder: Path) -> str | None: ...
def optimizer_rules() -> list[str]: ...
def rate_fraction(scope: Scope, schedule: Schedule, steps_taken: Fetch) -> Output:
    """The fraction of the full rate that the next step takes."""

def zeros(scope: Scope, shape: Sequence[int], dtype: DTypeLike = "float32") -> Output: ...
def glorot_uniform(
    scope: Scope, shape: Sequence[int], seed: int, dtype: DTypeLike = "float32"
) -> Output: ...
def he_normal(
    scope: Scope, shape: Sequence[int], seed: int, dtype: DTypeLike = "float32"
) -> Output: ...

# Only the package calls these.

def read_config(path: Path | None) -> Config: ...
def forward_log(forwards: bool, /) -> None: ...
def describe_op(graph: Graph, op: str, /) -> OpInfo: ...
def add_constant(scope: Scope, value: ArrayLike, dtype: DType) -> Output: ...
def add_operation(
    scope: Scope,
    op: str,
    arguments: list[Output | list[Output]],
    attrs: Mapping[str, Any],
    device: str,
    /,
) -> Operation: ...
def define_function(
    scope: Scope, name: str, argument_types: list[DType], body: Body, /
) -> tuple[FunctionRef, list[DType]]: ...
def if_then_else(
    scope: Scope, condition: Output, arguments: list[Output], then_body: Body, else_body: Body, /
) -> list[Output]: ...
def while_loop(
    scope: Scope, values: list[Output], condition: Body, body: Body, /
) -> list[Output]: ...
def minimize(
    scope: Scope,
    loss: Output,
    variables: Variables,
    rule: str,
    settings: dict[str, Any],
    attrs: Mapping[str, Any],
    schedule: Schedule | None,
    clip_norm: float,
    accumulate: int,
    no_decay: Sequence[str],
    ranks: Ranks,
    /,
) -> tuple[Operation, Variable]: ...
