"""The import of the user's file in a rank's Python process, and the runs forked from it."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import sys
from collections.abc import Callable
from typing import Any

from .._client.link import Link, Message
from .._client.origin import noting_exit_handlers
from .early_imports import TORCH_COMPILER, Reason, early_imports
from .import_watch import ImportWatch
from .keeper import Request
from .run_specifics import RunSpecifics
from .template import Template

Use = Callable[[Any], None]


class ImportedFile:
    """`order` is the rank's message `import`."""

    def __init__(self, order: Message) -> None:
        self._order, self._template = order, Template()
        self._specifics, self._watch = RunSpecifics(), ImportWatch()
        self._exit_handlers: list[Any] = []
        self._why_unforkable: str | None = None
        self._is_spoilt = self._is_loaded = self._is_for_one_trial = False

    def load(self, load: Callable[[Use], None], use: Use) -> None:
        """`load` imports the file, and hands over its function, which ends the import."""
        with contextlib.ExitStack() as importing, contextlib.ExitStack() as in_users_code:
            importing.enter_context(self._watch)
            importing.enter_context(self._template.importing())
            in_users_code.enter_context(noting_exit_handlers(self._exit_handlers))
            in_users_code.enter_context(self._specifics.watching())

            def end_import(function: Any) -> None:
                self._is_loaded = True
                in_users_code.close()
                if differing := self._watch.what_differs_by_trial():
                    self._why_unforkable = f"read {differing}, which differs from trial to trial"
                    self._is_for_one_trial = True
                elif self._order["would_fork"]:
                    self._prepare_forks()
                importing.close()
                use(function)

            try:
                load(end_import)
            except Exception:
                # With a real trial's variables it may succeed, as init_process_group() does.
                is_excused = self._order["is_dry_run"] and self._watch.what_differs_by_trial()
                if self._is_loaded or not is_excused:
                    raise
                end_import(None)

    def _prepare_forks(self) -> None:
        self._why_unforkable = self._template.why_unforkable() or self._specifics.why_unforkable()
        try:
            self._keeper = ctypes.CDLL(self._order["keeper"])
        except OSError as error:  # As in a container with an older system.
            self._why_unforkable = f"took place where hpsweep's keeper cannot run ({error})"
        is_missing = "torch" in sys.modules and TORCH_COMPILER not in sys.modules
        if self._why_unforkable or not (is_missing and self._order["with_extras"]):
            return
        early_imports.stop()  # The next import is not the user's.
        try:
            with early_imports.record(TORCH_COMPILER, Reason.EXTRA_FOR_RANK, self._watch):
                __import__(TORCH_COMPILER)
        except Exception:
            self._is_spoilt = True
        if self._watch.what_differs_by_trial() or self._template.why_unforkable():
            self._is_spoilt = True

    def facts(self) -> Message:
        return {
            "why_unforkable": self._why_unforkable or "",
            "is_for_one_trial": self._is_for_one_trial,
            "is_spoilt_by_extras": self._is_spoilt,
        }

    def serve_forks(self, link: Link) -> str | None:
        """Returns in each run's process, with the address of its link, and here with None."""
        early_imports.stop()
        self._template.seal()
        link.send("listening")  # Only now, or the link's buffer might swallow a request.
        while request := Request.receive(link.socket):
            if request.fork_and_keep(self._keeper):
                link.close()
                details = request.enter(self._template)
                # These may delete what the next run needs, so they wait for the end of the job.
                for handler in self._exit_handlers:
                    atexit.unregister(handler)
                request.hand_over()
                return str(details["arguments"][-1])
        return None
