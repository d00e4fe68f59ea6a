"""Learns to balance a pole by REINFORCE, in several environments at once. It knows no hpsweep.

As in CleanRL, it counts the steps of all environments, prints a line for each episode that ends,
and saves its model last.
"""

import argparse
from pathlib import Path

import numpy as np

parser = argparse.ArgumentParser()
parser.add_argument("--total-timesteps", type=int, default=100_000)
parser.add_argument("--learning-rate", type=float, default=0.1)
parser.add_argument("--gamma", type=float, default=0.98)
parser.add_argument("--num-envs", type=int, default=16)
parser.add_argument("--num-steps", type=int, default=64)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--out", type=Path, default=Path())
args = parser.parse_args()

LONGEST_EPISODE, SECONDS = 200, 0.02
SCALE = np.array([2.4, 2.0, 0.2, 1.0])  # Of the cart's place and speed, and the pole's.
random = np.random.default_rng(args.seed)


def advance(states: np.ndarray, pushes_right: np.ndarray) -> np.ndarray:
    _, speed, angle, spin = states.T
    push = (np.where(pushes_right, 10, -10) + 0.05 * spin**2 * np.sin(angle)) / 1.1
    turn = (9.8 * np.sin(angle) - np.cos(angle) * push) / (2 / 3 - np.cos(angle) ** 2 / 22)
    change = np.stack([speed, push - turn * np.cos(angle) / 22, spin, turn], axis=1)
    later: np.ndarray = states + SECONDS * change
    return later


weights = np.zeros(4)
states = random.uniform(-0.05, 0.05, (args.num_envs, 4))
lengths = np.zeros(args.num_envs, int)
global_step = 0
while global_step < args.total_timesteps:
    scores, falls = [], []
    for _ in range(args.num_steps):
        global_step += args.num_envs
        chance = (1 + np.tanh(states / SCALE @ weights / 2)) / 2
        actions = random.random(args.num_envs) < chance
        scores.append((actions - chance)[:, None] * states / SCALE)
        states, lengths = advance(states, actions), lengths + 1
        falls.append((abs(states) > SCALE)[:, ::2].any(axis=1))
        for env in np.flatnonzero(falls[-1] | (lengths == LONGEST_EPISODE)):
            print(f"global_step={global_step}, episodic_return={lengths[env]}")
            states[env], lengths[env] = random.uniform(-0.05, 0.05, 4), 0

    # An action is blamed for the next fall, and the less the later that comes.
    blame = np.zeros((args.num_steps + 1, args.num_envs))
    for step in reversed(range(args.num_steps)):
        blame[step] = np.where(falls[step], 1, args.gamma * blame[step + 1])
    gradient = ((blame[:-1].mean() - blame[:-1])[..., None] * scores).mean(axis=(0, 1))
    weights += args.learning_rate * gradient / (np.linalg.norm(gradient) + 1e-8)

np.save(args.out / "policy.npy", weights)
