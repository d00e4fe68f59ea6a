"""The options with which one PyTorch optimizer and its schedulers were made.

They are held against those of the run that saved a checkpoint, after code has loaded it by itself.
An option is *stale* if this run was made with a new value, and yet has the checkpoint's.
"""

from __future__ import annotations

import copy
import gc
import sys
import warnings
import weakref
from collections.abc import Iterator
from typing import Any

from .donors_rate import DonorsRate
from .retune import follow_cycles, plain, retuned, set_rate

Options = dict[str, Any]

# A scheduler's attributes that follow from the step or from the optimizer, and are no options.
_PROGRESS = ("last_epoch", "_step_count", "_last_lr", "base_lrs")
# Where schedulers keep the optimizer's first rates: PyTorch's, and timm's.
_BASE_RATES = ("base_lrs", "base_values")


def _is_data(value: Any) -> bool:
    if isinstance(value, (dict, list, tuple)):
        return all(map(_is_data, value.values() if isinstance(value, dict) else value))
    return value is None or isinstance(value, (int, float, str))


def _group_options(group: Options) -> Options:
    options: Options = plain(group)
    return {"initial_lr": options.get("lr"), **options}


def _with_changes(options: Any, changes: list[tuple[Any, Any]]) -> Any:
    if isinstance(options, dict):
        return {key: _with_changes(value, changes) for key, value in options.items()}
    if isinstance(options, list):
        return [_with_changes(value, changes) for value in options]
    is_number = isinstance(options, float)
    return next((new for old, new in changes if is_number and old == options), options)


def _schedulers() -> Any:
    return sys.modules["torch.optim.lr_scheduler"]


def _next_rates(scheduler: Any, base_rates: list[Any]) -> Any:
    """What it would set, if it had started from these."""
    twin = copy.copy(scheduler)
    twin.base_lrs = base_rates
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It warns of a call from outside step().
        twin.last_epoch += 1  # A warm-up may begin at 0, whatever the base.
        return plain(twin.get_lr())


class Tuning:
    def __init__(self) -> None:
        self._groups: list[Options] = []
        self._schedulers: weakref.WeakKeyDictionary[Any, Options] = weakref.WeakKeyDictionary()
        self._is_loaded = self._is_unpickled = False
        self._loaded_rates: dict[int, Any] = {}  # By group, of those that have yet to be retuned.

    @classmethod
    def of_unpickled(cls, saved: Options, changes: list[tuple[Any, Any]]) -> Tuning:
        """This run has not made the optimizer, so an option is taken to be the parameter that had
        its value. `changes` has the old and the new value of each changed parameter."""
        tuning = cls()
        tuning._is_unpickled, tuning._groups = True, _with_changes(saved["groups"], changes)
        for old, new in zip(saved["groups"], tuning._groups):
            if old["initial_lr"] != new["initial_lr"]:  # Other groups may have a share of it.
                factor = new["initial_lr"] / old["initial_lr"]
                for then, now in zip(saved["groups"], tuning._groups):
                    if then["initial_lr"] == now["initial_lr"] is not None:
                        now["initial_lr"] *= factor
                break
        return tuning

    def on_group(self, optimizer: Any) -> None:
        self._groups[len(optimizer.param_groups) - 1 :] = [
            _group_options(optimizer.param_groups[-1])
        ]

    def on_scheduler(self, scheduler: Any) -> None:
        self._schedulers[scheduler] = {
            name: copy.deepcopy(value)
            for name, value in vars(scheduler).items()
            if name not in _PROGRESS and _is_data(value)
        }
        if not self._is_loaded:  # A cyclic schedule keeps its options in the groups.
            self._groups = list(map(_group_options, scheduler.optimizer.param_groups))

    def on_load(self, optimizer: Any, saved: Options | None) -> None:
        self._is_loaded, self._loaded_rates = True, {}
        for index, (group, old, new) in enumerate(self._pairs(optimizer, saved) if saved else ()):
            if old["initial_lr"] != new["initial_lr"] or self._has_new_formula(old, new):
                rate = self._loaded_rates[index] = group["lr"]
                if type(rate) is float:
                    group["lr"] = DonorsRate(rate, old["initial_lr"], new["initial_lr"])
                elif hasattr(rate, "clone"):
                    self._loaded_rates[index] = rate.clone()

    def note(self) -> Options:
        schedulers = [
            {"kind": type(it).__name__, **{name: repr(value) for name, value in options.items()}}
            for it, options in self._schedulers.items()
        ]
        return {"groups": self._groups, "schedulers": schedulers}

    def _pairs(self, optimizer: Any, saved: Options) -> Iterator[tuple[Options, Options, Options]]:
        """Each group, with the options that the saving run and this one have made it with."""
        return zip(optimizer.param_groups, saved["groups"], self._groups)

    def _formulas(self) -> list[Any]:
        """A function of the step is in no checkpoint, and may hold any parameter."""
        only_one = len(self._schedulers) == 1
        return [
            it for it in self._schedulers if only_one and isinstance(it, _schedulers().LambdaLR)
        ]

    def _has_new_formula(self, old: Options, new: Options) -> bool:
        return old.get("lr") != new.get("lr") and bool(self._formulas())

    def _has_loaded_rate(self, index: int, rate: Any) -> bool:
        if index not in self._loaded_rates:
            return False
        loaded = self._loaded_rates[index]
        if hasattr(loaded, "clone"):
            return bool(rate == loaded)
        # ZeroRedundancyOptimizer copies the checkpoint's own number over the marked one.
        return isinstance(rate, DonorsRate) or rate is loaded

    def _schedulers_of(self, optimizer: Any) -> list[Any]:
        if not self._is_unpickled:
            return list(self._schedulers)
        kind = _schedulers().LRScheduler
        found = [it for it in gc.get_objects() if issubclass(type(it), kind)]
        return [it for it in found if getattr(it, "optimizer", None) is optimizer]

    def _stale_attributes(self, saved: Options) -> Iterator[tuple[Any, str, Any]]:
        """Of the schedulers, with the new value of each."""
        for (scheduler, options), old in zip(list(self._schedulers.items()), saved["schedulers"]):
            for name, new in options.items() if old["kind"] == type(scheduler).__name__ else ():
                if repr(new) != old.get(name) == repr(getattr(scheduler, name, None)):
                    yield scheduler, name, new

    def _new_base_rates(self, rates: Any, saved: Options) -> list[Any]:
        result = list(rates)
        for index, (rate, old, new) in enumerate(zip(rates, saved["groups"], self._groups)):
            if plain(rate) == old["initial_lr"]:
                result[index] = retuned(rate, old["initial_lr"], new["initial_lr"])
        return result

    def apply(self, optimizer: Any, saved: Options, given: Any) -> None:
        """It changes only what is stale, so a second call does nothing. `given` may be a scheduler
        that is not PyTorch's."""
        if any(
            "max_lr" in old and "max_lr" not in new for _, old, new in self._pairs(optimizer, saved)
        ):
            raise ValueError(
                "a cyclic schedule cannot be retuned unless it is made before the optimizer is "
                "loaded; make it first, and then load both"
            )
        stale_rates = [
            index
            for index, group in enumerate(optimizer.param_groups)
            if self._has_loaded_rate(index, group.get("lr"))
        ]
        schedulers, has_changed = self._schedulers_of(optimizer), bool(stale_rates)
        for index, (group, old, new) in enumerate(self._pairs(optimizer, saved)):
            for name in _stale_names(group, old, new):
                group[name], has_changed = retuned(group[name], old[name], new[name]), True
            if index in stale_rates:
                old_rate, new_rate = old["initial_lr"], new["initial_lr"]
                set_rate(
                    group, float(group["lr"]) * (new_rate / old_rate) if old_rate else new_rate
                )
        self._loaded_rates = {}
        for scheduler, name, value in self._stale_attributes(saved):
            setattr(scheduler, name, copy.deepcopy(value))
            has_changed = True
        for scheduler in (*schedulers, given):
            for name in _BASE_RATES:
                if rates := vars(scheduler).get(name):
                    setattr(scheduler, name, self._new_base_rates(rates, saved))
        if has_changed:
            self._follow(optimizer, schedulers, stale_rates)

    def _follow(self, optimizer: Any, schedulers: list[Any], stale_rates: list[int]) -> None:
        parts = [part for it in schedulers for part in getattr(it, "_schedulers", ())]
        follow_cycles([it for it in schedulers if it not in parts])
        for scheduler in self._formulas():
            for index in stale_rates if scheduler.last_epoch > 0 else ():
                share = scheduler.lr_lambdas[index](scheduler.last_epoch)
                set_rate(optimizer.param_groups[index], scheduler.base_lrs[index] * share)
        for scheduler in schedulers:
            scheduler._last_lr = [copy.copy(group["lr"]) for group in optimizer.param_groups]

    def stale_option(self, optimizer: Any, saved: Options) -> str | None:
        """Names one that training would use. If there is none, the load is done with."""
        schedulers = self._schedulers_of(optimizer)
        for index, (group, old, new) in enumerate(self._pairs(optimizer, saved)):
            if (
                self._has_loaded_rate(index, group.get("lr"))
                and plain(group["lr"]) != new["initial_lr"]
            ):
                return "the optimizer's lr"
            if isinstance(group.get("lr"), DonorsRate):
                group["lr"] = float(group["lr"])
            for name in _stale_names(group, old, new):
                # Only a scheduler reads it. One that is not PyTorch's has by now set the rate.
                if name != "initial_lr" or not (schedulers or group["lr"] == new[name]):
                    return f"the optimizer's {name}"
        self._loaded_rates = {}
        for scheduler, name, _ in self._stale_attributes(saved):
            return f"the {type(scheduler).__name__}'s {name}"
        for scheduler in schedulers:
            rates = getattr(scheduler, "base_lrs", [])
            retuned_rates = self._new_base_rates(rates, saved)
            if plain(retuned_rates) == plain(rates):
                continue
            if _next_rates(scheduler, retuned_rates) != _next_rates(scheduler, rates):
                return f"the {type(scheduler).__name__}'s base_lrs"
        return None


def _stale_names(group: Options, old: Options, new: Options) -> list[str]:
    """But for the rate, which a schedule changes."""
    return [
        name
        for name in group
        if name != "lr"
        and name in old
        and name in new
        and new[name] != old[name] == plain(group[name])
    ]
