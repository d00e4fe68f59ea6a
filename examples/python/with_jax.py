"""A Flax model as a trial. Its state is immutable, so a dict holds the latest."""

from __future__ import annotations

from typing import Any

import hpsweep
import jax
import optax
from flax import linen
from flax.training.train_state import TrainState
from sklearn.datasets import load_digits

IMAGES, LABELS = load_digits(return_X_y=True)
TRAINING = 1400  # The rest are for validation.


def loss_of(params: Any, state: TrainState, batch: Any) -> Any:
    scores = state.apply_fn(params, jax.numpy.asarray(IMAGES / 16)[batch])
    labels = jax.numpy.asarray(LABELS)[batch]
    return optax.softmax_cross_entropy_with_integer_labels(scores, labels).mean()


def step(state: TrainState, batch: Any) -> tuple[TrainState, None]:
    return state.apply_gradients(grads=jax.grad(loss_of)(state.params, state, batch)), None


def train(trial: hpsweep.Trial) -> None:
    key = jax.random.key(trial.seed)
    model = linen.Sequential([linen.Dense(trial.params["width"]), linen.relu, linen.Dense(10)])
    optimizer = optax.adam(trial.params["lr"])
    params = model.init(key, IMAGES[:1])
    state = {"train": TrainState.create(apply_fn=model.apply, params=params, tx=optimizer)}

    for epoch in trial.epochs(state=state):
        batches = jax.random.permutation(jax.random.fold_in(key, epoch), TRAINING).reshape(-1, 50)
        state["train"], _ = jax.lax.scan(step, state["train"], batches)
        held_out = slice(TRAINING, None)
        trial.report(val_loss=loss_of(state["train"].params, state["train"], held_out))
