"""mpirun propulate_empty.py JOB: Propulate's default optimizer, on trials that do nothing."""

import json
import random
import sys
import tempfile

import propulate
from mpi4py import MPI


def main(trials: int) -> None:
    world = MPI.COMM_WORLD
    generator = random.Random(world.rank)
    propagator = propulate.get_default_propagator(2 * world.size, {"x": (0.0, 1.0)}, rng=generator)
    with tempfile.TemporaryDirectory() as own:
        folder = world.bcast(own)
        propulate.Propulator(
            lambda params: params["x"],
            propagator,
            generator,
            generations=trials // world.size,
            checkpoint_path=folder,
        ).propulate(logging_interval=10**9, debug=0)
        world.barrier()
    if world.rank == 0:
        print("{}")


if __name__ == "__main__":
    main(json.loads(sys.argv[1])["trials"])
