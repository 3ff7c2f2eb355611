"""One caller at the rollout service. Its own threads talk to it, so it stays alive however long a trainer is busy."""

import asyncio
import contextlib
import queue
import threading
import uuid
from collections import deque
from concurrent.futures import Future

from tiltyard import wire
from tiltyard.protocol import Episode, Generation, ServiceError, Turn
from tiltyard.transport import Refused, Transport

#: At the first request a wrong address is likelier than an outage.
FIRST_PATIENCE_SECONDS = 5.0


class Handle:
    """One episode. It belongs to no event loop, and may be kept for as long as its environment can be spared."""

    def __init__(self, caller: "Caller") -> None:
        self.id = uuid.uuid4().hex
        self._caller = caller
        self._lock = threading.Lock()
        self._turns: deque[Turn] = deque()
        self._end: Episode | ServiceError | None = None
        self._changed: list[Future[None]] = []

    async def next(self) -> Turn | Episode:
        """The next turn to sample, or the episode once it has ended. Cancelling this wait loses nothing."""
        while True:
            with self._lock:
                if isinstance(self._end, ServiceError):
                    raise ServiceError(str(self._end))
                if self._end:
                    return self._end
                if self._turns:
                    return self._turns.popleft()
                changed: Future[None] = Future()
                self._changed = [*(each for each in self._changed if not each.cancelled()), changed]
            await asyncio.wrap_future(changed)

    async def answer(self, turn: Turn, generation: Generation | None) -> None:
        """None says that the context is full."""
        self._caller.send(self, "PUT", f"/turns/{turn.number}", wire.write_answer(generation))

    async def fail(self, turn: Turn, why: str) -> None:
        self._caller.send(self, "PUT", f"/turns/{turn.number}", wire.write_failure(why))

    async def cancel(self) -> None:
        """Frees its environment. `next` then gives the episode as far as it got."""
        self._caller.send(self, "DELETE")

    def take(self, event: Turn | Episode | ServiceError) -> None:
        with self._lock:
            if isinstance(event, Turn):
                self._turns.append(event)
            else:
                self._end = self._end or event
            waiting, self._changed = self._changed, []
        for changed in waiting:
            if changed.set_running_or_notify_cancel():
                changed.set_result(None)


class Caller:
    """Once it has failed, every episode of its own raises the reason."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._lock = threading.Lock()
        self._handles: dict[str, Handle] = {}
        self._failure: ServiceError | None = None
        self._outgoing: queue.SimpleQueue[tuple[Handle, str, str, str | None] | None] = queue.SimpleQueue()
        self._path: str | None = None
        threading.Thread(target=self._send_all, args=(Transport(url),), name="tiltyard-send", daemon=True).start()

    def start(self, submission: str) -> Handle | None:
        """Gives None if it has failed."""
        handle = Handle(self)
        with self._lock:
            if self._failure:
                return None
            self._handles[handle.id] = handle
        self.send(handle, "PUT", "", submission)
        return handle

    def send(self, handle: Handle, method: str, path: str = "", body: str | None = None) -> None:
        """Requests go out in this order. A refusal reaches the handle."""
        if not self._failure:
            self._outgoing.put((handle, method, path, body))

    def close(self) -> None:
        if self._fail(ServiceError("The client was closed.")) and self._path:
            with contextlib.suppress(ServiceError), contextlib.closing(Transport(self._url)) as transport:
                transport.ask("DELETE", self._path, patience=0)

    def _send_all(self, transport: Transport) -> None:
        try:
            self._path = "/callers/" + transport.ask("POST", "/callers", "{}", FIRST_PATIENCE_SECONDS)["id"]
            threading.Thread(target=self._receive_all, name="tiltyard-receive", daemon=True).start()
            for handle, method, path, body in iter(self._outgoing.get, None):
                at = f"{self._path}/episodes/{handle.id}"
                try:
                    transport.ask(method, at + path, body)
                except Refused as refusal:
                    handle.take(refusal)
                    self._handles.pop(handle.id, None)
                    # Or it would hold its environment while it waits for an answer.
                    with contextlib.suppress(Refused):
                        transport.ask("DELETE", at)
        except Exception as error:
            self._fail(error)
        finally:
            transport.close()

    def _receive_all(self) -> None:
        after = 0
        with contextlib.closing(Transport(self._url)) as transport:
            try:
                while not self._failure:
                    for event in transport.ask("GET", f"{self._path}/events?after={after}")["events"]:
                        after = event["number"]
                        if handle := self._handles.get(event["id"]):
                            handle.take(wire.read_event(event))
                        if event["type"] == "episode":
                            self._handles.pop(event["id"], None)
            except Exception as error:
                self._fail(error)

    def _fail(self, error: Exception) -> bool:
        """Gives whether this is its first failure."""
        with self._lock:
            if self._failure:
                return False
            self._failure = error if isinstance(error, ServiceError) else ServiceError(f"Tiltyard's client: {error!r}")
            handles = list(self._handles.copy().values())
        self._outgoing.put(None)
        for handle in handles:
            handle.take(self._failure)
        return True
