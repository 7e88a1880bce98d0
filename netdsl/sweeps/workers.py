"""Sharing runs out through joblib, to this machine's cores or to a Dask cluster. The work goes to each worker once."""

from __future__ import annotations

import os
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import suppress
from typing import Any

import psutil

from netdsl.errors import Error
from netdsl.sweeps.work import Trial, Work

Finished = tuple[Trial, dict[str, Any]]
PATIENCE = 10  # seconds, for a scheduler to answer and for it to have a worker
_RESUME = "with a results file, the same sweep goes on from the runs that finished"
_held: list[Work] = []  # in a local worker


def finished(work: Work, trials: Sequence[Trial], jobs: int | None, cluster: str | None) -> Iterator[Finished]:
    """In the order in which they end."""
    from joblib import cpu_count

    jobs = min(jobs or cpu_count(), len(trials))
    if cluster and trials:
        return _on_cluster(work, trials, cluster)
    return _on_cores(work, trials, jobs) if jobs > 1 else (_run(work, trial) for trial in trials)


def _run(work: Work | None, trial: Trial) -> Finished:
    with warnings.catch_warnings(action="ignore"):  # the winner's own run gives them, once
        return trial, (work or _held[0]).outcome(trial)


def _start_worker(work: Work, owner: int) -> None:
    _held[:] = [work]
    threading.Thread(target=_exit_with, args=(owner,), daemon=True).start()


def _exit_with(owner: int) -> None:
    """End this worker when the sweep's own process ends, which has no chance to say so if it is killed."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(owner)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)
    os._exit(1)


def _shared(work: Work | None, trials: Sequence[Trial], **options: Any) -> Iterator[Finished]:
    from joblib import Parallel, delayed

    parallel = Parallel(return_as="generator_unordered", batch_size=1, **options)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="joblib")  # it counts the runs that an interruption drops
        yield from parallel(delayed(_run)(work, trial) for trial in trials)


def _on_cores(work: Work, trials: Sequence[Trial], jobs: int) -> Iterator[Finished]:
    from joblib.externals.loky import get_reusable_executor

    start = {"initializer": _start_worker, "initargs": (work, os.getpid())}
    try:
        yield from _shared(None, trials, n_jobs=jobs, backend="loky", **start)
        get_reusable_executor(reuse=True).shutdown(kill_workers=True)  # joblib would keep them idle for five minutes
    except BrokenExecutor:
        raise Error("a worker was killed, perhaps for lack of memory", help=f"use fewer `jobs`; {_RESUME}") from None


def _on_cluster(work: Work, trials: Sequence[Trial], address: str) -> Iterator[Finished]:
    from joblib import parallel_config

    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise Error("a cluster needs Dask", help="install it with `pip install 'netdsl[cluster]'`") from None
    try:
        client = Client(address, timeout=PATIENCE, set_as_default=False)
    except (OSError, ValueError) as fault:
        remedy = "start one with `dask scheduler`, and give its address, such as tcp://127.0.0.1:8786"
        raise Error(f"cannot reach a Dask scheduler at `{address}`: {fault}", help=remedy) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=PATIENCE)
        except TimeoutError:
            raise Error(f"`{address}` has no workers", help=f"start some with `dask worker {address}`") from None
        try:
            with parallel_config("dask", client=client, scatter=[work]):
                yield from _shared(work, trials, n_jobs=-1, pre_dispatch="all")
        except (OSError, ImportError, CancelledError, KilledWorker) as fault:
            remedy = f"keep a worker running, with this version of netdsl; {_RESUME}"
            raise Error(f"the cluster could not finish the sweep: {fault}", help=remedy) from None
