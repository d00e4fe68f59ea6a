"""Where a report stands in the training is read from the code around it."""

import argparse
import functools
import itertools
import sys
import textwrap

import hpsweep
import pytest
from hpsweep._client.trial import NOWHERE

LETTERS = {"unknown": "-", "before_training": "B", "in_own_length": "L", "after_training": "A"}


class CutOff(BaseException):
    pass


class Watched(hpsweep.Trial):
    """Is complete after three rows, and cuts off what the launcher would."""

    def __init__(self):
        super().__init__({"n": 3}, epochs=3)
        self.letters, self.top = "", None

    def _before_own_report(self, numbers, checkpoint):
        letter = LETTERS[self._report_places.place(self, self.top, sys._getframe(2))]
        self.letters += letter
        if letter == "-" and self._is_complete:
            raise CutOff
        self._is_complete = self.letters.count("-") >= 3
        return NOWHERE


def places(folder, body):
    path = folder / "train.py"
    path.write_text("def train(trial):\n" + textwrap.indent(textwrap.dedent(body), "    "))
    names = {"itertools": itertools, "functools": functools, "args": argparse.Namespace(epochs=3)}
    names["__name__"] = "train"
    (folder / "helpers.py").write_text(HELPERS)
    exec(compile(HELPERS, str(folder / "helpers.py"), "exec"), names)
    exec(compile(path.read_text(), str(path), "exec"), names)
    trial = Watched()
    trial.top = sys._getframe()
    try:
        names["train"](trial)
    except CutOff:
        return trial.letters + "!"
    return trial.letters


HELPERS = """
import hpsweep
def evaluate(it): it.report(loss=1)
def fit(it):
    for _ in range(2): evaluate(it)
def loop(it):
    for _ in it.epochs(): pass
def call_twice(function): [function() for _ in range(2)]
class Learner:
    def __init__(self, trial): self.trial = trial
    def evaluate(self): self.trial.report(loss=1)
    def fit(self):
        for _ in range(2): self.evaluate()
    def run(self):
        self.evaluate()
        self.fit()
class Callback: pass
class Reporter(Callback):
    def on_epoch_end(self, trial): trial.report(loss=1)
"""

FIRST = {
    "trial.report(loss=1)": "-",
    "trial.report(loss=1)\ntrial.report(loss=1)": "--",
    "trial.report(loss=1)\nfor _ in range(args.epochs): pass": "-",
    "trial.report(loss=1)\nfor _ in range(2): pass\nevaluate(trial)": "--",
    "if args:\n  trial.report(loss=1)\n  return\nfit(trial)": "-",
    "if args:\n  trial.report(loss=1)\nelse:\n  fit(trial)": "-",
    "trial.report(loss=1)\nfor _ in trial.epochs(state={}): pass": "B",
    "trial.report(loss=1)\nloop(trial)": "B",
    "evaluate(trial)\nevaluate(trial)\nfit(trial)": "BB--",
    "evaluate(trial)\nwhile trial.letters == 'B': trial.report(loss=1)": "B-",
    "evaluate(trial)\n[evaluate(trial) for _ in range(2)]": "B--",
    "evaluate(trial)\ndef step(): evaluate(trial)\nfor _ in range(2): step()": "B--",
    "evaluate(trial)\ndef step(): evaluate(trial)\nstep()": "--",
    "report = trial.report\nreport(loss=1)\nfor _ in range(2): report(loss=1)": "B--",
    "step = functools.partial(evaluate, trial)\nstep()\nfor _ in range(2): step()": "B--",
    "evaluate(trial)\ncall_twice(lambda: evaluate(trial))": "B--",
    "evaluate(trial)\nReporter()": "B",
    "evaluate(trial)\nif not args: hpsweep.lightning.Callback(trial)": "B",
    "evaluate(trial)\nLearner(trial).fit()": "B--",
    "Learner(trial).run()": "B--",
    "with open('/dev/null'):\n  pass\ntrial.report(loss=1)\nevaluate(trial)": "--",
    "for _ in range(2): evaluate(trial)\nfit(trial)": "----!",
}


@pytest.mark.parametrize("body", FIRST)
def test_a_first_report_is_before_training_only_if_training_follows(tmp_path, body):
    assert places(tmp_path, body) == FIRST[body]


LAST = {
    "for _ in range(3): evaluate(trial)\nevaluate(trial)\nevaluate(trial)": "---AA",
    "for _ in range(trial.max_epochs + 1): evaluate(trial)\nevaluate(trial)": "---LA",
    "for _ in range(0, args.epochs + 1): evaluate(trial)": "---L",
    "for _ in enumerate(range(trial.params['n'])):\n  for _ in 'ab': evaluate(trial)": "---LLL",
    "for _ in range(2):\n  for _ in range(args.epochs): evaluate(trial)": "---LLL",
    "bar = range(1, 4)\nfor _ in bar: fit(trial)": "---LLL",
    "step, total = 0, 3\nwhile step <= total:\n  step += 1\n  evaluate(trial)": "---L",
    "for _ in itertools.islice(itertools.count(), args.epochs): fit(trial)": "---LLL",
    "evaluate(trial)\nevaluate(trial)\nevaluate(trial)\nevaluate(trial)": "----!",
    "while True: evaluate(trial)": "----!",
    "for _ in itertools.count(args.epochs): evaluate(trial)": "----!",
    "for _ in range(3 * 10**9): evaluate(trial)": "----!",
    "for _ in range(args.epochs, 10**9): evaluate(trial)": "----!",
    "step = 0\nwhile step < 10**9:\n  evaluate(trial)\n  step += 1": "----!",
    "step = 0\nwhile step < args.epochs or args: evaluate(trial)": "----!",
    "while True:\n  for _ in range(args.epochs): evaluate(trial)": "----!",
}


@pytest.mark.parametrize("body", LAST)
def test_only_a_loop_that_ends_at_the_trials_length_may_go_past_it(tmp_path, body):
    assert places(tmp_path, body) == LAST[body]


LOOP = "for epoch in range(3):\n"
PHASES = LOOP + "  for phase in ['train', 'val']:\n    if phase == 'val': evaluate(trial)\n"
EACH = LOOP + "  evaluate(trial)\n"
EARLY = {
    PHASES + "  if epoch == 1: break\nevaluate(trial)": "--A",
    PHASES + "  break\nevaluate(trial)": "-A",
    EACH + "  if epoch == 1:\n    evaluate(trial)\n    break": "--A",
    EACH + "  if epoch == 1: break\nfor _ in ['test', 'test2']: evaluate(trial)": "--AA",
    EACH + "  if epoch == 0: break\nfor _ in ['tune', 'anneal']: evaluate(trial)": "---",
    LOOP
    + "  if epoch == 0: evaluate(trial)\n  if epoch == 1:\n    evaluate(trial)\n    break": "--",
}


@pytest.mark.parametrize("body", EARLY)
def test_a_report_without_training_since_the_last_is_after_the_training(tmp_path, body):
    assert places(tmp_path, body) == EARLY[body]


def test_a_trial_made_by_hand_counts_its_progress():
    trial = hpsweep.Trial(progress="tokens", max_progress=1e2)
    for epoch in trial.epochs():
        trial.report(loss=1, tokens=30 * epoch)
    assert (epoch, repr(trial.progress), repr(trial.max_progress)) == (4, "120", "100")
    assert (
        list(hpsweep.Trial(epochs=5).epochs(2)) == list(hpsweep.Trial().epochs(count=2)) == [1, 2]
    )
    assert list(hpsweep.Trial(epochs=2).epochs(5, count={})) == [1, 2]
    assert list(hpsweep.Trial(max_progress=2).epochs()) == [1, 2]


def test_a_wrong_count_or_progress_is_refused():
    with pytest.raises(TypeError, match="pass objects by name"):
        hpsweep.Trial().epochs({})
    with pytest.raises(ValueError, match="whole number"):
        hpsweep.Trial().epochs(2.5)
    trial = hpsweep.Trial(progress="tokens", max_progress=9)
    with pytest.raises(ValueError, match="no report has tokens"):
        for _ in trial.epochs():
            trial.report(loss=1)


TEST = "\ntrial.report(loss=1)"
EARLY_ENDS = {
    "for e in range(9):\n trial.report(loss=1)\n if e: break": "--A",
    "for e in range(9):\n if e == 2: break\n evaluate(trial)": "--A",
    "for e in range(9):\n if e == 2: break\n if trial.rank == 0: evaluate(trial)": "--A",
    "e = 0\nwhile e < 9:\n e += 1\n if e == 3: break\n if e % 1 == 0: evaluate(trial)": "--A",
    "while True:\n evaluate(trial)\n if trial.letters == '--': break": "--A",
    "fit(trial)": "--A",
    # The last step has been validated already.
    "for step in range(1, 21):\n if step % 10 == 0: evaluate(trial)": "--A",
    # These have trained on, so the report is their last validation.
    "for step in range(1, 26):\n if step % 10 == 0: evaluate(trial)": "---",
    "for step in range(1, 16):\n if step % 10: continue\n evaluate(trial)": "--",
    "for step in range(1, 16):\n if step % 10 == 0: evaluate(trial)\nevaluate(trial)": "--A",
    "def at(step):\n if step % 10: return\n evaluate(trial)\nfor i in range(1, 16): at(i)": "--",
}


@pytest.mark.parametrize(("loop", "letters"), EARLY_ENDS.items())
def test_a_report_after_an_early_end_is_an_epoch_only_if_training_came_first(
    tmp_path, loop, letters
):
    assert places(tmp_path, loop + TEST) == letters
