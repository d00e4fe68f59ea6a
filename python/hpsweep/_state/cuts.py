"""Works out which boxes of a whole array one rank holds, by the rules of PyTorch's DTensor."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from .pieces import Box, Shape

_Runs = list[range]  # Indices along one axis, in the order in which the rank stores them.


class Cut(NamedTuple):
    """One dimension of a mesh cuts an axis into chunks, of which the rank has one."""

    axis: int
    chunks: int
    mine: int
    strides: int = 1  # The axis is first cut into this many chunks, and then each of those.


class Region(NamedTuple):
    box: Box
    local_start: Shape  # Where the box lies in the rank's own tensor.


def _chunk(runs: _Runs, count: int, index: int) -> _Runs:
    """As torch.chunk cuts: the last chunks may be short or empty."""
    size = -(-sum(map(len, runs)) // count)
    start, found = size * index, []
    for run in runs:
        found.append(run[max(start, 0) : max(start + size, 0)])
        start -= len(run)
    return [run for run in found if run]


def _nested(cuts: Sequence[Cut]) -> Sequence[Cut]:
    """Strides usually mean that later dimensions of the mesh cut first, as under FSDP and TP.

    Taken literally, they would give other chunks where the axis does not divide evenly.
    """
    ordered: list[Cut] = []
    for cut in reversed(cuts):
        products = [1, *itertools.accumulate((it.chunks for it in ordered), int.__mul__)]
        if cut.strides not in products:
            return cuts
        ordered.insert(products.index(cut.strides), cut._replace(strides=1))
    return ordered


def _runs(length: int, cuts: Sequence[Cut]) -> _Runs:
    runs = [range(length)] if length else []
    for cut in _nested(cuts):
        strides = (_chunk(runs, cut.strides, index) for index in range(cut.strides))
        runs = [run for stride in strides for run in _chunk(stride, cut.chunks, cut.mine)]
    return runs


def share_of(whole: Shape, cuts: Sequence[Cut]) -> tuple[Shape, list[Region]]:
    """The shape of the rank's own tensor, and its regions. None of those is empty."""
    axes = [_runs(n, [it for it in cuts if it.axis == axis]) for axis, n in enumerate(whole)]
    placed = [zip(runs, itertools.accumulate(map(len, runs), initial=0)) for runs in axes]
    regions = [
        Region(
            Box(tuple(run.start for run, _ in parts), tuple(len(run) for run, _ in parts)),
            tuple(local for _, local in parts),
        )
        for parts in itertools.product(*placed)
    ]
    return tuple(sum(map(len, runs)) for runs in axes), regions
