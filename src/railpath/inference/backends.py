"""OpenVINO and ONNX Runtime behind one interface, with their telemetry disabled."""

import hashlib
import os
import sys
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import cache, lru_cache, partial
from importlib.util import find_spec
from types import ModuleType
from typing import Any, Literal, NamedTuple, get_args
from weakref import WeakSet

import numpy as np

from railpath.concurrency import submit_task
from railpath.errors import UsageError, require_extra
from railpath.inference import compile_cache
from railpath.structures.arrays import Image, Size

Outputs = dict[str, np.ndarray]
Inference = Callable[[np.ndarray], Outputs]
Shape = tuple[int, ...]
EngineName = Literal["openvino", "onnxruntime"]
LOG_LEVEL_FATAL = 4
MAX_COMPILED_SHAPES = 10
NO_CUDA = (
    "CUDA is not available: it needs an NVIDIA GPU with its driver, "
    'and in place of any onnxruntime, pip install "onnxruntime-gpu[cuda,cudnn]" onnx'
)

_pending_compilations: WeakSet[Future] = WeakSet()
if hasattr(os, "register_at_fork"):
    # A child would inherit the compiler's locks, but not the thread that releases them.
    os.register_at_fork(before=lambda: wait(list(_pending_compilations)))


class Backend(NamedTuple):
    run: Inference
    """From a batch of RGB images, (N, H, W, 3) bytes with any N, to the network's outputs by name."""
    precompile_size: Callable[[Size], object] = lambda _: None
    """Starts compiling for images of this size in the background."""

    def run_image(self, image: Image) -> Outputs:
        """Returns the outputs for one image, without the batch axis."""
        return {name: values[0] for name, values in self.run(image[None]).items()}


def select_default_backend() -> EngineName:
    """Returns OpenVINO if it is installed, which by default it is only on x86."""
    return "openvino" if find_spec("openvino") else "onnxruntime"


def count_cores() -> int:
    """Returns the number of cores that this process may use, which a container may limit."""
    return os.process_cpu_count() or 1


def create_backend(
    model: bytes,
    engine: EngineName | None = None,
    device: str = "cpu",
    threads: int | None = None,
    *,
    cached: bool = False,
    allow_bfloat16: bool = False,
) -> Backend:
    """Loads an ONNX network.

    Args:
        model: The file's content. As bytes, it cannot refer to external files.
        engine: By default `select_default_backend()`. CUDA always uses ONNX Runtime.
        device: "cpu" or "cuda".
        threads: By default all cores.
        cached: Whether OpenVINO keeps the compiled network on disk.
        allow_bfloat16: Whether OpenVINO may compute in bfloat16 where the processor has it.
    """
    if device not in ("cpu", "cuda") or engine not in (None, *get_args(EngineName)):
        raise UsageError("the device must be cpu or cuda, and the engine openvino or onnxruntime")
    if device == "cpu" and (engine or select_default_backend()) == "openvino":
        get_backend = make_process_local(partial(_load_openvino, model, threads, cached, allow_bfloat16))
    else:
        get_backend = make_process_local(partial(_load_onnxruntime, model, threads, device))
    get_backend()
    return defer_backend(get_backend)


def defer_backend(get_backend: Callable[[], Backend]) -> Backend:
    """Returns a backend that calls `get_backend` at each use, and not before."""
    return Backend(lambda batch: get_backend().run(batch), lambda size: get_backend().precompile_size(size))


def make_process_local[Value](factory: Callable[[], Value]) -> Callable[[], Value]:
    """Caches `factory()` for each process. A forked child lacks its parent's threads, and would block on them."""
    get_value = cache(lambda _process_id: factory())
    return lambda: get_value(os.getpid())


def _run_separately(run: Inference, batch: np.ndarray) -> Outputs:
    """Runs a network whose batch size is fixed at 1 on each image of `batch`."""
    if len(batch) == 1:
        return run(batch)
    results = [run(image[None]) for image in batch]
    return {name: np.concatenate([outputs[name] for outputs in results]) for name in results[0]}


def _load_openvino(model: bytes, threads: int | None, cached: bool, allow_bfloat16: bool) -> Backend:
    openvino = _import_openvino()
    # A pinned thread would wait for its own core while the video decoder runs on it.
    config = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads or 0, "ENABLE_CPU_PINNING": False}
    if not allow_bfloat16:
        config["INFERENCE_PRECISION_HINT"] = "f32"
    core = _get_openvino_core()
    model_digest = hashlib.sha256(model).digest() if cached else b""

    def compile_model(shape: Shape) -> Any:
        processor = [core.get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
        key = model_digest + repr((shape, config, processor, openvino.__version__)).encode()
        if cached and (stored := compile_cache.read_entry(key)):
            # OpenVINO rejects a network that was compiled for another instruction set.
            with suppress(RuntimeError):
                return core.import_model(stored, "CPU", config)
        graph = core.read_model(model)
        graph.reshape(list(shape))
        compiled = core.compile_model(graph, "CPU", config)
        if cached:
            compile_cache.write_entry(key, compiled.export_model().getvalue())
        return compiled

    def create_inference(image_shape: Shape) -> Inference:
        compiled = compile_model((1, *image_shape))
        request = compiled.create_infer_request()
        names = [output.get_node().get_friendly_name().split("/")[0] for output in compiled.outputs]

        def run_request(batch: np.ndarray) -> Outputs:
            # OpenVINO takes 0.1 ms to wrap an array itself.
            tensor = openvino.Tensor(np.require(batch, requirements=("C", "W")), shared_memory=True)
            return dict(zip(names, request.infer(tensor).values()))

        return run_request

    @lru_cache(maxsize=MAX_COMPILED_SHAPES)
    def precompile_shape(image_shape: Shape) -> Future[Inference]:
        future = submit_task(partial(create_inference, image_shape))
        _pending_compilations.add(future)
        return future

    return Backend(
        lambda batch: _run_separately(precompile_shape(batch.shape[1:]).result(), batch),
        lambda size: precompile_shape((size[1], size[0], 3)),
    )


def is_readable(model: bytes) -> bool:
    """Returns True if the default engine can parse `model`."""
    try:
        if select_default_backend() == "openvino":
            _get_openvino_core().read_model(model)
        else:
            _load_onnxruntime(model, 1, "cpu")
    except Exception:  # The engines' errors share no other base class.
        return False
    return True


def _import_openvino() -> ModuleType:
    # OpenVINO reports its own import over the network unless this module is missing.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    return openvino


_get_openvino_core = make_process_local(lambda: _import_openvino().Core())


def _import_onnxruntime() -> ModuleType:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def _load_onnxruntime(model: bytes, threads: int | None, device: str) -> Backend:
    if device == "cuda" and not all(map(find_spec, ("onnxruntime", "onnx"))):
        raise UsageError(NO_CUDA)
    require_extra("onnxruntime", "this engine", "onnxruntime")
    onnxruntime = _import_onnxruntime()
    provider = f"{device.upper()}ExecutionProvider"
    if device == "cuda":
        if provider not in onnxruntime.get_available_providers():
            raise UsageError(NO_CUDA)
        from railpath.inference.dequantization import dequantize_model

        # CUDA's libraries come as Python packages, which the system's loader does not search.
        onnxruntime.preload_dlls()
        model = dequantize_model(model)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or min(count_cores(), 8)
    options.log_severity_level = LOG_LEVEL_FATAL
    try:
        session = onnxruntime.InferenceSession(model, options, [provider], enable_fallback=False)
    except RuntimeError as error:
        if device == "cpu":
            raise
        raise UsageError(f"{NO_CUDA} ({' '.join(str(error).split())})") from None
    # Without CUDA's libraries, ONNX Runtime silently falls back to the CPU.
    if provider not in session.get_providers():
        raise UsageError(NO_CUDA)
    names = [output.name for output in session.get_outputs()]

    def run_session(batch: np.ndarray) -> Outputs:
        return dict(zip(names, session.run(names, {"picture": batch})))

    is_batch_size_fixed = session.get_inputs()[0].shape[0] == 1
    return Backend(partial(_run_separately, run_session) if is_batch_size_fixed else run_session)
