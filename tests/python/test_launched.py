"""What the client says to its rank, and what it makes of the answers."""

import contextlib
import copy
import json
import math
import socket

import pytest
from hpsweep._client import launched
from hpsweep._client.generators import Generators
from hpsweep._client.launched import LaunchedTrial, Process
from hpsweep._client.link import Link, TrialOver
from hpsweep._state.pieces import DTYPES

NO_SIGTERM = {"has_come": False, "reached_the_trial": False, "child_has_ended": False}
OK, OVER = {"type": "ok"}, {"type": "over"}
ENTERED = {"type": "entered", "max_epochs": None}


def answer(seconds=0, epochs=0, progress=0, until_progress=math.inf):
    limit = {"seconds": seconds, "epochs": epochs, "until_progress": until_progress}
    state = {"is_stopped": False, "is_complete": False, "progress": progress}
    return {"type": "report_answer", **limit, **state}


def epoch(number):
    return {"type": "epoch", "epoch": number, "seed": number, "progress": number - 1}


class Lost(BaseException):
    pass


class ScriptedRank:
    """A test double of the rank. It has all its answers written down beforehand."""

    def __init__(self, *script, rank=0, progress="epochs"):
        self._own, other = socket.socketpair()
        for item in script:
            self._own.sendall(
                item if isinstance(item, bytes) else json.dumps(item).encode() + b"\n"
            )
        self._own.shutdown(socket.SHUT_WR)
        self._link = Link(other, self._lose)
        sizes = dict.fromkeys(("world_size", "local_world_size", "num_nodes"), "1")
        told = {
            "id": "4",
            "seed": "9",
            "rank": rank,
            "local_rank": "0",
            "device": "cpu",
            "dir": ".",
            "progress": "0",
        }
        begin = {
            "attributes": told | sizes,
            "params": {"x": 1},
            "metric": "loss",
            "progress_name": progress,
            "epochs_done": 0,
            "combine": "mean",
            "changes_params": False,
            "new_notes": "",
            "notes": "",
        }
        self.trial = LaunchedTrial(Process({}, self._link, self, self._fail), begin)

    def facts(self):
        return NO_SIGTERM

    def _lose(self):
        raise Lost

    def _fail(self, error):
        raise error

    def heard(self):
        """The messages. The bytes of each piece that was fetched are put into its description."""
        self._link.close()
        messages, pieces = [], []
        with self._own, self._own.makefile("rb") as lines:
            for line in lines:
                messages.append(json.loads(line, parse_constant=pytest.fail))
                pieces += messages[-1].get("pieces", [])
                if messages[-1]["type"] == "memory":
                    piece = pieces.pop(0)
                    size = DTYPES[piece["dtype"]] * math.prod(piece["shape"])
                    piece["bytes"] = lines.read(size)
        return messages

    def types(self):
        return [it["type"] for it in self.heard()]


@pytest.fixture(autouse=True)
def generators(monkeypatch):
    monkeypatch.setattr(launched, "generators", made := Generators())
    return made


def test_a_report_has_named_fields_and_is_strict_json():
    rank = ScriptedRank(answer())
    rank.trial.report({"a": {"b": 2}}, loss=math.nan, top=-math.inf, checkpoint="/\udcff")
    metrics = {"a/b": 2, "loss": {"non-finite": "nan"}, "top": {"non-finite": "-inf"}}
    assert rank.heard() == [
        {"type": "report", "metrics": metrics, "checkpoint": [47, 255], "may_save": True,
         "saves_on_request": False, "awaits_answer": True}
    ]  # fmt: skip


def test_reports_go_unanswered_only_within_the_ranks_limit():
    rank = ScriptedRank(answer(seconds=1000, epochs=2), answer(), answer())
    for name in "loss", "other", "loss", "other", "loss", "loss", "other":
        rank.trial.report({name: 1})
    assert "".join("W" if it["awaits_answer"] else "-" for it in rank.heard()) == "W----WW"


def test_reports_go_unanswered_only_below_the_ranks_progress():
    rank = ScriptedRank(answer(1000, 99, 10, until_progress=40), answer(progress=40), progress="n")
    seen = []
    for count in 10, 20, 30, 40:
        if count == 30:
            rank.trial.report(n=count)
        rank.trial.report({"loss": 1} if count == 30 else {"loss": 1, "n": count})
        seen.append(rank.trial.progress)
    assert (seen, set(map(type, seen))) == ([10, 20, 30, 40], {int})
    assert "".join("W" if it["awaits_answer"] else "-" for it in rank.heard()) == "W---W"


def test_code_that_begins_to_save_waits_for_its_next_answer():
    rank = ScriptedRank(answer(seconds=1000, epochs=9), answer())
    rank.trial.report(loss=1)
    assert rank.trial.resume_from is None
    rank.trial.report(loss=1)
    assert [(it["awaits_answer"], it["may_save"]) for it in rank.heard()] == [(1, 0), (1, 1)]


def test_the_loop_yields_the_epochs_that_the_rank_names():
    rank = ScriptedRank(ENTERED, epoch(7), epoch(8), epoch(0))
    assert list(rank.trial.epochs()) == [7, 8]
    assert rank.types() == ["enter", "next", "next", "next"]


def wrapped(epochs):
    yield from epochs


class Bar:
    """Holds the loop, as a progress bar does."""

    def __init__(self, epochs):
        self.epochs = epochs

    def __iter__(self):
        for number in self.epochs:
            yield number + 0


WRAPPERS = [iter, enumerate, wrapped, Bar]


@pytest.mark.parametrize("wrap", WRAPPERS)
def test_a_break_is_told_at_once(wrap):
    rank = ScriptedRank(ENTERED, epoch(1), OK)
    for _ in wrap(rank.trial.epochs()):
        break
    assert rank.types() == ["enter", "next", "leave"]


@pytest.mark.parametrize("wrap", WRAPPERS)
def test_a_call_after_an_exception_does_not_make_it_a_break(wrap):
    rank = ScriptedRank(ENTERED, epoch(1), answer(seconds=1000), answer())
    with pytest.raises(KeyError):
        try:
            for _ in wrap(rank.trial.epochs()):
                with contextlib.nullcontext():
                    rank.trial.report(loss=1)
                    {}.pop(0)
        finally:
            rank.trial.report(peak=1)
    assert rank.types()[2:] == ["report", "abandon", "report"]


def test_a_copy_of_what_holds_the_trial_shares_it():
    trial = ScriptedRank().trial
    assert copy.deepcopy([trial])[0] is trial


def test_an_exception_in_the_loop_is_never_taken_for_a_break():
    def train(trial):
        for _ in trial.epochs():
            raise KeyError

    rank = ScriptedRank(ENTERED, epoch(1))
    with pytest.raises(KeyError):
        rank.trial.run(train)
    assert rank.types() == ["enter", "next"]


def test_a_run_that_is_over_is_unwound_past_except_exception():
    def train(trial):
        try:
            trial.report(loss=1)
        except Exception:
            trial.report(loss=2)

    rank = ScriptedRank(OVER)
    rank.trial.run(train)
    with pytest.raises(RuntimeError, match="trial 4 has ended"):
        rank.trial.report(loss=3)
    assert rank.types() == ["report"]


@pytest.mark.parametrize(
    ("result", "metrics"),
    [(0.5, {"loss": 0.5}), ({"a": 1}, {"a": 1}), ("text", None), (None, None)],
)
def test_what_the_function_returns_goes_to_the_rank(result, metrics):
    rank = ScriptedRank(OK)
    rank.trial.run(lambda _: result)
    (message,) = rank.heard()
    assert (message["metrics"], message["has_result"]) == (metrics, result is not None)


def test_a_save_describes_its_arrays_and_sends_only_those_that_are_fetched(generators):
    generators.users.add("random")
    fetch = {"type": "fetch", "indices": [0], "is_last": True}
    rank = ScriptedRank(ENTERED, epoch(1), {"type": "save"}, fetch, OVER)
    with pytest.raises(TrialOver):
        for _ in rank.trial.epochs(state=(state := {"step": 0})):
            state["step"] = 5
    (pieces,) = [it["pieces"] for it in rank.heard() if "pieces" in it]
    assert {it["key"]: it["bytes"] for it in pieces if "bytes" in it} == {
        "state/step": (5).to_bytes(8, "little")
    }
    assert (pieces[-1]["key"], pieces[-1]["is_loose"]) == ("random/generators", True)


def test_a_note_keeps_its_types_and_a_long_one_is_refused():
    rank = ScriptedRank(OK)
    rank.trial.note(kind=[None, True, 2**70, 1.5, {1: object}], text="\udc80")
    with pytest.raises(ValueError, match="past the limit"):
        rank.trial.note(text="x" * 10_001)
    kind = [None, True, str(2**70), 1.5, {"1": "<class 'object'>"}]
    assert rank.heard() == [{"type": "note", "notes": {"kind": kind, "text": "?"}}]


def test_a_rank_that_goes_in_the_middle_of_a_line_is_lost():
    with pytest.raises(Lost):
        ScriptedRank(b'{"type": "ok"').trial.note(a=1)
