"""The data formats, written as their users write them, and read back by a plugin."""

import h5py
import numpy as np
import pytest
from support import BUILD

PLUGIN = BUILD / "tests" / "plugins" / "data_sum.so"
RANDOM = np.random.default_rng(0)


def sums(sweep, format, path, validation=2):
    data = {"format": format, "path": path, "validation": validation}
    sweep.write(trial={"plugin": PLUGIN}, data=data).run("--fresh")
    return sweep.best()["metrics"]


def expected(x, y, validation):
    rows = x.reshape(len(x), -1).astype(float)
    total = (rows @ np.arange(1, rows.shape[1] + 1)) @ (y.reshape(-1).astype(float) + 1)
    return pytest.approx({"loss": total, "classes": int(y.max()) + 1, "validation": validation})


def write_hdf5(path, compression=None, **arrays):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file.create_dataset(
                name, data=array, compression=compression, shuffle=bool(compression)
            )
    return path


@pytest.mark.parametrize(
    ("shape", "inputs", "labels", "compression"),
    [
        ((3, 4, 4), "u1", "i8", None),
        ((500,), ">f8", "u1", "gzip"),
        ((40, 30), "u2", ">i2", "lzf"),
        ((), "f2", "u8", None),
        ((2, 2, 2, 2), "?", "?", "gzip"),
        ((5,), "i8", "f4", None),
    ],
)
def test_hdf5_of_any_shape_and_type(sweep, shape, inputs, labels, compression):
    x = RANDOM.integers(0, 3, (9, *shape)).astype(inputs)
    y = RANDOM.integers(0, 5, (9, 1) if compression else 9).astype(labels)
    write_hdf5(sweep.folder / "d.h5", compression, x=x[:6], y=y[:6], x_test=x[6:], y_test=y[6:])
    assert sums(sweep, "hdf5", "d.h5", "test") == expected(x, y, 3)


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"x": [1, 2, 3]}, "no data set y"),
        ({"x": [1, 2, 3], "y": [0, 1]}, "3 samples"),
        ({"x": [1, 2, 3], "y": np.eye(3)}, "one class number for each"),
        ({"x": [1, 2, 3], "y": [0, 1, -1]}, "the label -1"),
        ({"x": [1, 2, 3], "y": ["a", "b", "c"]}, "not an array of numbers"),
        (None, "as HDF5"),
    ],
)
def test_a_wrong_hdf5_file_is_named(sweep, arrays, words):
    path = write_hdf5(sweep.folder / "d.h5", **arrays) if arrays else "sweep.toml"
    sweep.write(data={"format": "hdf5", "path": path})
    assert words in sweep.run(status=2).err
    assert not sweep.directory.exists()


def test_cifar10(sweep):
    x, y = RANDOM.integers(0, 256, (12, 3072)), np.arange(12) % 10
    records = np.column_stack([y, x]).astype("u1")
    folder = sweep.folder / "cifar-10-batches-bin"
    folder.mkdir()
    names = [*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]
    for name, part in zip(names, np.split(records, 6)):
        (folder / f"{name}.bin").write_bytes(part.tobytes())
    assert sums(sweep, "cifar10", ".", "test") == expected(x, y, 2)
    assert sums(sweep, "cifar10", folder, 3) == expected(x[:10], y[:10], 3)
    (folder / "data_batch_4.bin").write_bytes(bytes(4000))
    assert "data_batch_4.bin is truncated" in sweep.run(status=2).err
