"""Has Tiltyard's rollout service play episodes. It needs only the standard library."""

import atexit
import contextlib
import os
import threading
from collections.abc import Awaitable, Callable

from tiltyard import wire
from tiltyard.caller import FIRST_PATIENCE_SECONDS, Caller, Handle
from tiltyard.protocol import Episode, Generation, Request, ServiceError, Turn
from tiltyard.transport import Transport

__all__ = ["Client", "Generate", "Handle", "connect"]

#: Samples one turn, or gives None when the context is full. An exception is a fault of the engine.
Generate = Callable[[Turn], Awaitable[Generation | None]]


class Client:
    def __init__(self, url: str) -> None:
        self._url = url
        self._lock = threading.Lock()
        self._caller: Caller | None = None
        self._agrees = False

    def check_tokenizer(self, decode: Callable[[list[int]], str]) -> None:
        """Raises unless the service's ids mean to this tokenizer what they mean to the service."""
        if self._agrees:
            return
        with contextlib.closing(Transport(self._url)) as transport:
            about = transport.ask("GET", "/about", patience=FIRST_PATIENCE_SECONDS)
        sample = about["sample"]
        if not sample:
            raise ServiceError("Tiltyard needs the model's tokenizer. Start it with --model.")
        try:
            self._agrees = sample["text"] in decode(sample["ids"])
        except (IndexError, KeyError, OverflowError, TypeError):
            self._agrees = False
        if not self._agrees:
            raise ServiceError(f"Tiltyard has the tokenizer of {about['model']}, and the trainer has another.")

    async def start(self, request: Request, hands_back: bool = True) -> Handle:
        submission = wire.write_request(request, hands_back)
        with self._lock:
            while not (handle := self._caller.start(submission) if self._caller else None):
                self._caller = Caller(self._url)
        return handle

    async def play(self, request: Request, generate: Generate | None = None) -> Episode:
        """With no `generate`, the service's engine samples. Cancelling this cancels the episode."""
        handle = await self.start(request, generate is not None)
        try:
            while isinstance(event := await handle.next(), Turn):
                assert generate is not None
                try:
                    generation = await generate(event)
                except ServiceError:
                    raise
                except Exception as error:
                    await handle.fail(event, f"{type(error).__name__}: {error}")
                else:
                    await handle.answer(event, generation)
        except BaseException:
            await handle.cancel()
            raise
        return event

    def close(self) -> None:
        """Cancels what is under way. It is also called when the process exits."""
        with self._lock:
            caller, self._caller = self._caller, None
        if caller:
            caller.close()


_clients: dict[str, Client] = {}
# A child has none of the threads, and must not end its parent's episodes when it exits.
os.register_at_fork(after_in_child=_clients.clear)


@atexit.register
def _close_all() -> None:
    for client in list(_clients.values()):
        client.close()


def connect(url: str | None = None) -> Client:
    """This process's client for the service at `url`, by default `$TILTYARD_URL`. Nothing is sent yet."""
    address = url or os.environ.get("TILTYARD_URL")
    if not address:
        raise ServiceError("Set TILTYARD_URL to the address that `tiltyard serve` prints.")
    return _clients.setdefault(address, Client(address))
