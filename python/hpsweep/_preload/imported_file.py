"""The import of the user's file in a rank's Python process, and the runs forked from it."""

from __future__ import annotations

import atexit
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


class ImportedFile:
    """Making one imports the file. `order` is the rank's message `import`."""

    def __init__(self, load: Callable[[], Any], order: Message) -> None:
        self._order, self._template = order, Template()
        self._specifics = RunSpecifics()
        self._exit_handlers: list[Any] = []
        self._why_unforkable: str | None = None
        self._is_spoilt = False
        with ImportWatch() as self._watch, self._template.importing():
            try:
                with noting_exit_handlers(self._exit_handlers), self._specifics.watching():
                    self.function = load()
            except Exception:
                # With a real trial's variables it may succeed, as init_process_group() does.
                if not (order["is_dry_run"] and self._watch.what_differs_by_trial()):
                    raise
            if differing := self._watch.what_differs_by_trial():
                self._why_unforkable = f"read {differing}, which differs from trial to trial"
            elif order["would_fork"]:
                self._prepare_forks()
            self._is_for_one_trial = differing is not None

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
