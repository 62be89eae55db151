"""Ray Data, with one engine in each worker."""

from collections.abc import Callable
from typing import Any, TypeAlias, Unpack

import pyarrow as pa
from ray.data import ActorPoolStrategy, Dataset

from ._engine import Backend, Engine
from ._keys import PublicKey
from ._operations import SignatureOptions

__all__ = ["map_batches", "verify"]

_Step: TypeAlias = Callable[[Engine, pa.Table], pa.Table]


def map_batches(
    dataset: Dataset,
    step: _Step,
    *,
    workers: int = 1,
    gpus_per_worker: float = 0,
    cpus_per_worker: int = 1,
    batch_size: int = 1 << 18,
) -> Dataset:
    """Replaces each batch, an Arrow table, with `step(engine, table)`.

    A worker that is given a share of a GPU must find one, and the others use only the CPU.
    """
    backend: Backend = "gpu" if gpus_per_worker else "cpu"
    return dataset.map_batches(
        _Worker,
        fn_constructor_args=(step, backend, cpus_per_worker),
        compute=ActorPoolStrategy(size=workers),
        num_cpus=cpus_per_worker,
        num_gpus=gpus_per_worker,
        batch_size=batch_size,
        batch_format="pyarrow",
        zero_copy_batch=True,
    )


def verify(
    dataset: Dataset,
    scheme: str,
    *,
    key: str | PublicKey = "public_key",
    inputs: str = "message",
    signatures: str = "signature",
    workers: int = 1,
    gpus_per_worker: float = 0,
    cpus_per_worker: int = 1,
    batch_size: int = 1 << 18,
    **options: Unpack[SignatureOptions],
) -> Dataset:
    """Adds the column "valid", in place of any that is there.

    `inputs` and `signatures` name columns. `key` names one too, or is the key of all rows.
    """

    def step(engine: Engine, table: pa.Table) -> pa.Table:
        keys = table[key] if isinstance(key, str) else key
        valid = engine.verify(scheme, keys, table[inputs], table[signatures], **options)
        others = [name for name in table.column_names if name != "valid"]
        return table.select(others).append_column("valid", valid)

    return map_batches(
        dataset,
        step,
        workers=workers,
        gpus_per_worker=gpus_per_worker,
        cpus_per_worker=cpus_per_worker,
        batch_size=batch_size,
    )


class _Worker:
    def __init__(self, step: _Step, backend: Backend, cpu_threads: int) -> None:
        self._step = step
        self._engine = Engine(backend, cpu_threads=cpu_threads)

    def __call__(self, table: pa.Table) -> Any:
        return self._step(self._engine, table)
