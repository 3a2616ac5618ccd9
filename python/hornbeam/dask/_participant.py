"""A worker's part in one attempt at a fit, and the tasks that drive it.

A participant lives for as long as its worker holds the result of `join`. So the client ends an
attempt by releasing its futures, and the scheduler does the same for a client that has gone.
"""

import asyncio
import pickle
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar

from distributed import Status, Worker, get_worker, secede
from tblib import Traceback

from hornbeam._shards.size import Size
from hornbeam.dask._links import Links, WorkerLost
from hornbeam.dask._observer import Position
from hornbeam.dask._work import Instructions, Work

_T = TypeVar("_T")

_WATCH_SECONDS = 0.05
_NEWS_SECONDS = 0.25

# A method of the client's `Observer`, and its arguments.
Question = tuple[str, tuple[Any, ...]]
END: Question = ("", ())

# By attempt and address, because the workers of a cluster may share a process.
_participants: dict[tuple[str, str], "_Participant"] = {}


class News(NamedTuple):
    """What rank 0 tells the client. It waits for the answer to a question, unless that is `END`."""

    position: Position
    question: Question | None


def news_handler(attempt: str) -> str:
    return f"{attempt}-news"


def occupy(key: str) -> None:
    """Run until released. An adaptive cluster retires no worker that has a task which seceded."""
    worker = get_worker()
    secede()
    while _is_wanted(worker, key):
        time.sleep(_WATCH_SECONDS)


def join(attempt: str, key: str, rank: int, addresses: Sequence[str], pickled: bytes) -> None:
    worker, instructions = get_worker(), pickle.loads(pickled)

    async def start() -> None:
        links = Links(worker, attempt, rank, addresses)
        _participants[attempt, worker.address] = _Participant(
            worker, attempt, key, links, instructions
        )

    asyncio.run_coroutine_threadsafe(start(), worker.loop.asyncio_loop).result()  # type: ignore[attr-defined]


def load(attempt: str, which: int, /, position: int, **part: object) -> Size | None:
    """Spool a partition of the training rows (set 0) or of an evaluation set."""
    return _participant(attempt).run(Work.load, which, position, part)


def bin_rows(attempt: str, which: int, n_partitions: int) -> None:
    # A task that waits for other workers must not hold a thread, or two fits could lock each other.
    secede()
    _participant(attempt).run(Work.bin, which, n_partitions)


def train(attempt: str, n_sets: int) -> object:
    secede()
    participant = _participant(attempt)
    fitted = participant.run(Work.train, n_sets)
    participant.post(END)
    return fitted


def _participant(attempt: str) -> "_Participant":
    address = get_worker().address
    try:
        return _participants[attempt, address]
    except KeyError:
        raise WorkerLost(f"{address} has lost its part of the fit") from None


def _is_wanted(worker: Worker, key: str) -> bool:
    task = worker.state.tasks.get(key)
    is_alive = worker.status in (Status.running, Status.paused, Status.closing_gracefully)
    return is_alive and task is not None and task.state in ("executing", "long-running", "memory")


def _forget_frames(error: BaseException | None) -> None:
    """Keep a traceback's lines, but not its variables, which hold the rows and so their files.

    Dask leaves a task's exception to the garbage collector, which an idle worker may never run.
    """
    while error is not None:
        if error.__traceback__ is not None:
            error.__traceback__ = Traceback(error.__traceback__).as_traceback()
        error = error.__context__


class _Participant:
    def __init__(
        self, worker: Worker, attempt: str, key: str, links: Links, instructions: Instructions
    ) -> None:
        self._worker, self._attempt, self._links = worker, attempt, links
        self._work: Work | None = Work(instructions, worker, self._links, self._ask)
        self._lock = threading.Lock()
        self._loop = asyncio.get_running_loop()
        self._questions: asyncio.Queue[Question] = asyncio.Queue()
        self._answers: SimpleQueue[object] = SimpleQueue()
        worker.handlers[attempt] = self._links.read
        worker.handlers[news_handler(attempt)] = self._tell
        self._watcher = asyncio.create_task(self._watch(key))

    def run(self, step: Callable[..., _T], *arguments: object) -> _T:
        with self._lock:
            try:
                return step(self._live_work(), *arguments)
            except BaseException as error:
                _forget_frames(error)
                raise

    def _live_work(self) -> Work:
        work = self._work
        self._links.check()
        assert work is not None
        return work

    def post(self, question: Question) -> None:
        self._loop.call_soon_threadsafe(self._questions.put_nowait, question)

    def _ask(self, method: str, *arguments: object) -> object:
        self.post((method, arguments))
        answer = self._answers.get()
        self._links.check()
        return answer

    async def _tell(self, answers: Sequence[object]) -> bytes:
        for answer in answers:
            self._answers.put(answer)
        question = None
        with suppress(TimeoutError):
            async with asyncio.timeout(_NEWS_SECONDS):
                question = await self._questions.get()
        return pickle.dumps(News(self._work.position if self._work else Position(), question))

    async def _watch(self, key: str) -> None:
        worker = self._worker
        try:
            while _is_wanted(worker, key):
                await asyncio.sleep(_WATCH_SECONDS)
        finally:
            self._links.close()
            self._answers.put(None)
            # A task that is still running holds the rows until it notices. Their files are
            # nameless, and go with them.
            self._work = None
            del worker.handlers[self._attempt], worker.handlers[news_handler(self._attempt)]
            del _participants[self._attempt, worker.address]
