"""The CUDA side of `hpsweep.torch.graphed`: streams, captures and replays."""

from __future__ import annotations

import contextlib
import gc
import warnings
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import torch

# cuBLAS keeps a workspace for each stream that it has seen, so streams are used again. Destroying a
# graph may free its stream's workspace, so two steps that are alive never share a stream.
_spare_streams: defaultdict[torch.device, list[Any]] = defaultdict(list)
# PyTorch's allocator of pinned memory goes on referring to a graph whose capture was invalidated.
_invalid_graphs: list[Any] = []


@contextlib.contextmanager
def _undisturbed() -> Iterator[None]:
    """A wait for the GPU raises before it can invalidate the capture, and no old graph is freed."""
    mode, collects = torch.cuda.get_sync_debug_mode(), gc.isenabled()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It calls itself a prototype.
        torch.cuda.set_sync_debug_mode("error")
    gc.disable()
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(mode)
        if collects:
            gc.enable()


def _release(device: torch.device, graphs: list[Any], stream: Any = None) -> None:
    if graphs:
        with contextlib.suppress(RuntimeError):  # A dead context fails the trial's next call.
            torch.cuda.synchronize(device)  # A replay may still be using their memory.
        graphs.clear()
    if stream is not None:
        _spare_streams[device].append(stream)


class CudaGraphs:
    """The graphs of one step. They share their memory, so a replay overwrites what others left."""

    def __init__(self, device: torch.device) -> None:
        spare = _spare_streams[device]
        self._device = device
        self._stream = spare.pop() if spare else torch.cuda.Stream(device)
        self._graphs: list[Any] = []
        self._pool: Any = None
        weakref.finalize(self, _release, device, self._graphs, self._stream)

    def seed(self) -> int:
        return int(torch.cuda.default_generators[self._device.index].initial_seed())

    @contextlib.contextmanager
    def _on_stream(self) -> Iterator[None]:
        callers = torch.cuda.current_stream(self._device)
        self._stream.wait_stream(callers)
        with torch.cuda.stream(self._stream):
            yield
        callers.wait_stream(self._stream)

    def warm_up(self, work: Callable[[], Any]) -> Any:
        """Does the work on the stream that captures, so that cuBLAS and cuDNN set up there."""
        with self._on_stream():
            return work()

    def capture(self, work: Callable[[], Any]) -> tuple[int, Any]:
        """Records the work's kernels without running them. After it has raised, call `clear`."""
        torch.cuda.synchronize(self._device)
        torch.cuda.empty_cache()  # A graph cannot use cached blocks, nor earlier graphs' pools.
        if not self._graphs:
            self._pool = torch.cuda.graph_pool_handle()
        graph = torch.cuda.CUDAGraph()
        with self._on_stream():
            graph.capture_begin(self._pool, capture_error_mode="thread_local")
            self._graphs.append(graph)
            try:
                with _undisturbed():
                    result = work()
            finally:
                try:
                    graph.capture_end()
                except RuntimeError:
                    self._recover(graph)
                    raise
        return len(self._graphs) - 1, result

    def _recover(self, invalid: Any) -> None:
        """After an invalidated capture, PyTorch 2.11's allocator and generator still capture."""
        _invalid_graphs.append(invalid)
        with contextlib.suppress(RuntimeError, AttributeError):  # Later versions have done it.
            torch._C._cuda_endAllocateToPool(self._device.index, self._pool)
            torch._C._cuda_releasePool(self._device.index, self._pool)
        # Only a capture that ends well resets the generator.
        scratch, sound = torch.empty(1, device=self._device), torch.cuda.CUDAGraph()
        sound.capture_begin(capture_error_mode="thread_local")
        scratch.zero_()
        sound.capture_end()

    def replay(self, graph: int) -> None:
        self._graphs[graph].replay()

    def clear(self) -> None:
        _release(self._device, self._graphs)


def graphs_for(device: torch.device) -> CudaGraphs | None:
    return CudaGraphs(device) if device.type == "cuda" else None
