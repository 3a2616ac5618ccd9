"""Ordered messages between the workers of one fit, through the port that each already listens on.

The comms belong to the worker's event loop. `send`, `receive` and `broadcast` are for the thread
that trains.
"""

import asyncio
from collections.abc import Sequence
from queue import SimpleQueue

from distributed import Worker
from distributed.comm.core import Comm, connect
from distributed.protocol.serialize import to_serialize


class WorkerLost(Exception):
    """This attempt cannot go on, but another may."""


class Links:
    """One worker's connections. Each carries one direction, and opens with its first message."""

    def __init__(self, worker: Worker, name: str, rank: int, addresses: Sequence[str]) -> None:
        # The scheduler resolves host names, so `worker.address` need not be among `addresses`.
        self.rank, self.size = rank, len(addresses)
        self._worker, self._name, self._addresses = worker, name, addresses
        self._loop = asyncio.get_running_loop()
        # None wakes a reader once the links have broken.
        self._inboxes: list[SimpleQueue[bytes | None]] = [SimpleQueue() for _ in addresses]
        self._outboxes: dict[int, asyncio.Queue[bytes]] = {}
        self._writers: list[asyncio.Task[None]] = []
        self._comms: list[Comm] = []
        self._fault: str | None = None

    def send(self, to: int, message: bytes) -> None:
        self.check()
        self._loop.call_soon_threadsafe(self._post, to, message)

    def receive(self, sender: int) -> bytes:
        self.check()
        message = self._inboxes[sender].get()
        if message is None:
            raise WorkerLost(self._fault)
        return message

    def broadcast(self, message: bytes) -> bytes:
        """Give every worker rank 0's message, down a binary tree."""
        if self.rank:
            message = self.receive((self.rank - 1) // 2)
        for child in range(2 * self.rank + 1, min(2 * self.rank + 3, self.size)):
            self.send(child, message)
        return message

    def check(self) -> None:
        if self._fault is not None:
            raise WorkerLost(self._fault)

    def close(self) -> None:
        self._break(f"the fit has ended on {self._worker.address}")
        for writer in self._writers:
            writer.cancel()
        for comm in self._comms:
            comm.abort()

    def _break(self, fault: str) -> None:
        if self._fault is None:
            self._fault = fault
            for inbox in self._inboxes:
                inbox.put(None)

    def _post(self, to: int, message: bytes) -> None:
        if self._fault is not None:
            return
        if to not in self._outboxes:
            self._outboxes[to] = asyncio.Queue()
            self._writers.append(asyncio.create_task(self._write(to)))
        self._outboxes[to].put_nowait(message)

    async def _write(self, to: int) -> None:
        try:
            comm = await connect(self._addresses[to], **self._worker.connection_args)
            self._comms.append(comm)
            await comm.write({"op": self._name, "sender": self.rank, "reply": False})
            while True:
                data = to_serialize(await self._outboxes[to].get())
                # A worker whose part has ended reads this itself, as a request to hang up.
                await comm.write({"op": "close", "reply": False, "data": data}, on_error="raise")
        except Exception as error:
            self._break(f"{self._worker.address} cannot reach {self._addresses[to]} ({error})")

    async def read(self, comm: Comm, sender: int) -> None:
        """The worker's handler for `name`, which keeps the connection until it closes."""
        self._comms.append(comm)
        try:
            while True:
                self._inboxes[sender].put(bytes((await comm.read())["data"]))
        except Exception:
            self._break(f"{self._worker.address} lost its connection to {self._addresses[sender]}")
