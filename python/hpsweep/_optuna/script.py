"""Runs an Optuna script as its user would, up to the call that would begin its study."""

from __future__ import annotations

import ast
import atexit
import contextlib
import functools
import importlib.util
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from types import FrameType, ModuleType
from typing import TYPE_CHECKING, Any

from .._client.entry import (
    WrongEntry,
    find_function,
    import_file,
    load_stored_function,
    member_of,
    spec_of,
)
from .._client.failure import flush_output
from .._client.origin import HPSWEEP_FOLDER, is_users, noting_exit_handlers
from .._preload.as_main import run_in_main
from .._preload.run_specifics import names_used_by
from .guard import AtStudy, guard_storage

if TYPE_CHECKING:
    from .objective import Objective

_NAME_IT = 'name the objective instead, as in optuna = "{}:objective"'


def _objective(function: Any, **settings: Any) -> Objective:
    """Optuna is imported only here, since the script may have to set variables first."""
    if not importlib.util.find_spec("optuna"):
        raise WrongEntry(f"{sys.executable} has no Optuna; pip install optuna")
    from .objective import Objective

    return Objective(function, **settings)


def _stored_objective(function: Any) -> Objective:
    """A notebook's objective may use the notebook's study by its name."""
    table, study_type = getattr(function, "__globals__", {}), sys.modules.get("optuna.study")
    used = [table.get(name) for name in names_used_by(function)]
    studies = [it for it in used if study_type and isinstance(it, study_type.Study)]
    return _objective(function, study=studies[0] if studies else None)


def _source_of(path: Path) -> tuple[str, bytes]:
    """The file, and its text."""
    sys.path.insert(0, str(path.parent))
    try:
        spec = spec_of(path)
    finally:
        del sys.path[0]
    if not (spec and spec.origin):
        raise WrongEntry(f"Python finds no module {path.name}; correct the name")
    return spec.origin, Path(spec.origin).read_bytes()


def _callers() -> list[FrameType]:
    """From the code that has called the guarded method, outwards."""
    ours = HPSWEEP_FOLDER
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
    return [it for it in frames if not it.f_code.co_filename.startswith(ours)]


def _optimizes_again(frame: FrameType, callee: str) -> bool:
    """Whether the frame's present line is in a loop, or is followed by a call that optimizes.

    `callee` names the function through which that line has got to optimize.
    """

    def holds_line(node: ast.AST) -> bool:
        return getattr(node, "lineno", 0) <= frame.f_lineno <= getattr(node, "end_lineno", 0)

    def optimizes(node: ast.AST) -> bool:
        called = getattr(node, "func", None)
        return getattr(called, "attr", getattr(called, "id", "")) in names

    tree = ast.parse(Path(frame.f_code.co_filename).read_bytes())
    names = {"optimize", callee}
    functions = [it for it in ast.walk(tree) if isinstance(it, ast.FunctionDef)]
    while found := {it.name for it in functions if any(map(optimizes, ast.walk(it)))} - names:
        names |= found
    is_again = False
    loops = (ast.For, ast.While, ast.ListComp, ast.DictComp)
    for node in ast.walk(tree):
        is_again |= isinstance(node, loops) and holds_line(node)
        for block in (getattr(node, it, None) for it in ("body", "orelse")):
            if isinstance(block, list) and any(map(holds_line, block)):
                later = [it for it in block if it.lineno > frame.f_lineno]
                run = [it for it in later if not isinstance(it, (ast.FunctionDef, ast.ClassDef))]
                is_again |= any(optimizes(inner) for it in run for inner in ast.walk(it))
    return is_again


def _refuse_several_studies(script: str) -> None:
    callers = _callers()
    library = callers[0].f_globals.get("__name__", "")
    # OptunaSearchCV has one study. Other libraries, such as LightGBM's tuner, have several stages.
    if library.startswith("optuna") and "sklearn" not in library:
        raise WrongEntry(f"{library} runs its own studies; call study.optimize in the script")
    users = [it for it in callers if is_users(it.f_code.co_filename)]
    if any(map(_optimizes_again, users, ["optimize", *(it.f_code.co_name for it in users)])):
        raise WrongEntry(
            "it calls study.optimize in a loop or more than once, and a sweep is one study; keep "
            f"one call, or {_NAME_IT.format(script)}"
        )


def _stands_for(passed: Any, named: Any, name: str) -> bool:
    """Whether what optimize was given is the named objective, perhaps with arguments bound."""
    is_other_function = inspect.isfunction(passed) and passed is not named
    if isinstance(passed, functools.partial):
        return _stands_for(passed.func, named, name)
    if not is_other_function or passed.__closure__:
        return True
    return name.partition(".")[0] in names_used_by(passed)


def _objective_of_other_rank() -> Objective:
    """The script has called it with None for the trial."""
    frame = next(it for it in _callers() if is_users(it.f_code.co_filename))
    code = frame.f_code
    function = frame.f_globals.get(code.co_name)
    if getattr(function, "__code__", None) is not code:
        raise WrongEntry("make the TorchDistributedTrial in a function at the top of the script")
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    arguments = {name: frame.f_locals[name] for name in names}
    return _objective(lambda _: function(**arguments), takes_no_trial=True)  # type: ignore[misc]


def _exit_text(exiting: SystemExit) -> str:
    """argparse prints its message, and exits with a number."""
    frames = [frame for frame, _ in traceback.walk_tb(exiting.__traceback__)]
    message = (
        frames[-1].f_locals.get("message") if "argparse" in frames[-1].f_code.co_filename else 0
    )
    return " ".join(str(message or f"status {exiting.code}").split())


def _run_until_study(start: Callable[[], object], at_study: AtStudy) -> bool:
    """Returns whether the script has got there."""
    has_arrived = False
    exit_handlers: list[Any] = []

    def arrive(*call: Any) -> None:
        nonlocal has_arrived
        has_arrived = True
        noting.close()
        for handler in exit_handlers:
            atexit.unregister(handler)  # It would find the study empty.
        at_study(*call)

    with contextlib.ExitStack() as noting, guard_storage().importing(arrive):
        noting.enter_context(noting_exit_handlers(exit_handlers))
        start()
    return has_arrived


def _mute() -> None:
    """The script's `finally` blocks would print the results of a study that has not run."""
    flush_output()
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 1)
        os.dup2(nowhere.fileno(), 2)


def run_script(
    path: Path, name: str, arguments: Sequence[str], use: Callable[[Objective], None]
) -> None:
    """`name` is that of the objective, if the config has one. `use` is called inside the script."""
    guard_storage()
    if path.suffix == ".pkl":
        return use(_stored_objective(load_stored_function(path)))
    file, source = _source_of(path)

    def module() -> ModuleType:
        return next(it for it in reversed(sys.modules.values()) if _is_module_of(it, file))

    def at_study(method: str, positional: tuple[Any, ...], named: dict[str, Any]) -> None:
        if method == "__init__":
            objective = _objective_of_other_rank()
        elif method == "ask" and name:
            objective = _objective(find_function(module(), name), study=positional[0])
        elif method == "ask":
            raise WrongEntry(f"it drives its study by ask and tell; {_NAME_IT.format(path.name)}")
        else:
            study = positional[0]
            given = dict(
                inspect.signature(type(study).optimize).bind(*positional, **named).arguments
            )
            function = given.pop("func")
            if not name:
                _refuse_several_studies(path.name)
            elif not _stands_for(function, member_of(module(), name), name):
                function = find_function(module(), name)
            objective = _objective(function, study=study, options=given, is_whole_script=not name)
        use(objective)
        _mute()

    def start() -> None:
        # With a named objective, a main block that starts no study is none of the sweep's affair.
        if name and b".optimize(" not in source:
            import_file(path)
        elif path.suffix == ".py":
            run_in_main([str(path), *arguments], [str(path)])
        else:
            sys.path.insert(0, str(path.parent))
            run_in_main(["-m", path.name, *arguments], [str(path)])

    ending, notes = "it has ended", []
    try:
        if _run_until_study(start, at_study):
            return None
    except SystemExit as exiting:
        ending = f"it has exited ({_exit_text(exiting)})"
        notes = [f"{ending} before study.optimize, so what it says there is not known"]
    if not name:
        raise WrongEntry(
            f"{ending} without a call of study.optimize; give it any arguments that it needs, "
            f'as in optuna = ["{path.name}", "--data", "cifar"], or {_NAME_IT.format(path.name)}'
        )
    return use(_objective(find_function(module(), name), notes=notes))


def _is_module_of(module: Any, file: str) -> bool:
    return getattr(module, "__dict__", {}).get("__file__") == file


def import_script(path: Path) -> ModuleType:
    """For a function of the script that is no objective. Its main block does not run."""
    file = _source_of(path)[0]
    loaded: list[ModuleType] = []

    def note_module(*_: Any) -> None:
        loaded.extend(it for it in list(sys.modules.values()) if _is_module_of(it, file))

    if not _run_until_study(lambda: import_file(path), note_module):
        note_module()
    return loaded[-1]
