"""The interpreter that a rank keeps: it imports the function, and calls it for each trial."""

from __future__ import annotations

import contextlib
import faulthandler
import functools
import gc
import importlib
import importlib.util
import os
import select
import signal
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import Any, NoReturn

from ._launched import LaunchedTrial
from ._link import Link
from ._seeding import seed_all


class _WrongEntry(Exception):
    pass


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


def _leave() -> NoReturn:
    _flush()
    os._exit(1)


def _carry_on(number: int, frame: object) -> None:
    """SLURM sends SIGTERM to every process of the job. The rank then has the trial checkpoint."""


def _leave_when_dismissed(link: Link) -> None:
    """On a thread, since no signal handler runs while a trial waits in a collective."""
    closing = select.poll()
    closing.register(link.socket, select.POLLRDHUP)
    closing.poll()
    if signal.getsignal(signal.SIGTERM) is _carry_on:
        _leave()


def _restore_sigterm() -> None:
    if signal.getsignal(signal.SIGTERM) is _carry_on:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _fail(link: Link, error: BaseException) -> NoReturn:
    """Prints the traceback from the trial's own code on, and waits to be dismissed."""
    trace = error.__traceback__
    ours = (os.path.dirname(__file__), os.path.dirname(importlib.__file__), "<frozen importlib")
    while trace and trace.tb_frame.f_code.co_filename.startswith(ours):
        trace = trace.tb_next
    if not isinstance(error, _WrongEntry):
        traceback.print_exception(type(error), error, trace)
    _flush()
    message = " ".join(str(error).split())
    name = "" if isinstance(error, _WrongEntry) else type(error).__name__
    cause = ": ".join(filter(None, (name, message)))
    link.send("failed", cause.encode(errors="replace").decode()[:2000])
    while True:
        link.receive()


def _import(module: Path) -> Any:
    sys.path.insert(0, str(module.parent))
    sys.argv = [str(module)]
    if module.suffix != ".py":
        return importlib.import_module(module.name)
    # Under its own name where that is free, so that a spawned process can import it again.
    name = module.stem if module.stem not in sys.modules else f"_trial_{module.stem}"
    spec = importlib.util.spec_from_file_location(name, module)
    assert spec and spec.loader
    loaded = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(loaded)
    return loaded


def _find_function(module: Any, name: str) -> Any:
    try:
        function = functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        function = None
    if not callable(function):
        import difflib

        own = [k for k, v in vars(module).items() if getattr(v, "__module__", 0) == module.__name__]
        near = difflib.get_close_matches(name, own, 1)
        hint = f"did you mean {near[0]}?" if near else f"it defines {', '.join(own) or 'none'}"
        raise _WrongEntry(f"it has no function {name}; {hint}")
    if code := getattr(function, "__code__", None):
        bound = hasattr(function, "__self__")
        needed = code.co_argcount - bound - len(function.__defaults__ or ())
        takes_any, is_deferred = code.co_flags & 0x04, code.co_flags & 0x2A0
        if needed > 1 or (code.co_argcount - bound < 1 and not takes_any) or is_deferred:
            raise _WrongEntry(f"write it as def {name}(trial), without yield or async")
    return function


def _tidy(collect: bool) -> None:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        distributed.destroy_process_group()
    if collect:
        gc.collect()
    if torch := sys.modules.get("torch"):
        torch.set_grad_enabled(True)
        if torch.cuda.is_initialized():
            torch.cuda.empty_cache()
    _flush()


def _serve(link: Link, function: Any, fields: list[str]) -> None:
    began = time.monotonic()
    trial = LaunchedTrial(link, fields, functools.partial(_fail, link))
    os.environ.update(trial.variables)
    os.chdir(trial.cwd)
    seed_all(trial.seed)
    if trial.device != "cpu" and (torch := sys.modules.get("torch")):
        if not torch.cuda.is_available():
            raise RuntimeError(
                "PyTorch cannot use the GPU; install a CUDA build, or set trial.gpus_per_rank = 0"
            )
        torch.cuda.set_device(trial.device)
    trial.run(function)
    # A trial this short has left nothing that is worth a collection.
    _tidy(collect=time.monotonic() - began > 0.02)


def main(module: str, function_name: str, address: str) -> None:
    link = Link(address, _leave)
    process = os.getpid()
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR2)
    signal.signal(signal.SIGTERM, _carry_on)
    os.register_at_fork(after_in_child=_restore_sigterm)
    threading.Thread(target=_leave_when_dismissed, args=(link,), daemon=True).start()
    try:
        has_variables = "HPSWEEP_SEED" in os.environ
        function = _find_function(_import(Path(module)), function_name) if has_variables else None
        gc.freeze()  # What the imports made need not be looked at after every trial.
        link.send("ready", int(has_variables))
        while (fields := link.receive())[0] == "begin":
            _serve(link, function, fields[1:])
            if os.getpid() != process:
                os._exit(0)
            link.send("done")
    except BaseException as error:
        if os.getpid() != process:
            raise
        _fail(link, error)
    for child in getattr(sys.modules.get("multiprocessing"), "active_children", list)():
        child.kill()  # Or Python would wait for it.
