"""Ray Data, with one engine in each worker."""

from collections.abc import Callable, Collection
from typing import Any, TypeAlias, Unpack

import pyarrow as pa
from ray.data import ActorPoolStrategy, Dataset

from ._engine import Backend, Engine
from ._keys import KeySet, PublicKey
from ._operations import SignatureOptions
from ._row_recoverer import Recoverer
from ._row_verifier import Verifier

__all__ = ["map_batches", "recover", "verify"]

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
    key: str | PublicKey | KeySet = "public_key",
    inputs: str | None = None,
    signatures: str | None = None,
    r: str | None = None,
    s: str | None = None,
    v: str | None = None,
    output: str = "valid",
    ignore: Collection[str] = (),
    workers: int = 1,
    gpus_per_worker: float = 0,
    cpus_per_worker: int = 1,
    batch_size: int = 1 << 18,
    **options: Unpack[SignatureOptions],
) -> Dataset:
    """Adds the verdicts as the column `output`, in place of earlier ones.

    `inputs` and `signatures` name columns: by default message, and signature or else r and s. `key`
    names one too, or is the key of all rows. `encoding` may name columns as well as arguments.

    The scheme "jws" verifies the column token under a `KeySet`, and does not judge the claims.

    As in `warpseal batch`, the columns hash, context, sm2_id, salt_length and mgf1_hash give a
    row's options. A row is invalid if it contradicts an option or the one `key`, if it chooses
    the hash none or sha1, or if its text, or the message beside its digest, is not what was signed.
    `ignore` names those of these columns that mean something else.
    """
    step = Verifier(
        scheme, key, inputs, signatures, {"r": r, "s": s, "v": v}, output, ignore, options
    )
    return map_batches(
        dataset,
        step,
        workers=workers,
        gpus_per_worker=gpus_per_worker,
        cpus_per_worker=cpus_per_worker,
        batch_size=batch_size,
    )


def recover(
    dataset: Dataset,
    scheme: str,
    *,
    transaction: str | None = None,
    inputs: str | None = None,
    signatures: str | None = None,
    r: str | None = None,
    s: str | None = None,
    v: str | None = None,
    public_key: str = "public_key",
    address: str = "address",
    output: str = "valid",
    ignore: Collection[str] = (),
    workers: int = 1,
    gpus_per_worker: float = 0,
    cpus_per_worker: int = 1,
    batch_size: int = 1 << 18,
    **options: Unpack[SignatureOptions],
) -> Dataset:
    """Adds each row's signer as the columns `public_key` and `address`, or nulls if it has none.

    It reads the column transaction, which has raw Ethereum transactions. Without one, it reads
    message and signature, or r, s and v. The keywords name other columns, as for `verify`.

    If `public_key` or `address` is there already, it is a claim. It stays as it is, and the column
    `output` says whether it signed. Those keywords name such a column, or else where the result
    goes if its usual name is taken.
    """
    parts = {"r": r, "s": s, "v": v}
    step = Recoverer(
        scheme, transaction, inputs, signatures, parts, public_key, address, output, ignore, options
    )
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
