"""JSON over HTTP to the rollout service. Every request of its protocol is safe to send again."""

import http.client
import json
import os
import time
from typing import Any
from urllib.parse import urlsplit

from tiltyard.protocol import ServiceError

#: How long a service that was there may be out of reach, and how long one reply may take.
PATIENCE_SECONDS = 60.0


class Refused(ServiceError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    def __reduce__(self) -> tuple[type[ServiceError], tuple[str]]:
        # Ray pickles the errors of its workers.
        return ServiceError, (str(self),)


class Transport:
    """One connection, for one thread. It heeds no proxy setting, as the service is on the job's own network."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ServiceError("The service's address must be the URL that `tiltyard serve` prints.")
        kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
        self._connection = kind(parts.hostname, parts.port, timeout=PATIENCE_SECONDS)
        self._base = parts.path.rstrip("/") + "/rollout/v1"
        # The path may hold the token.
        self._name = f"{parts.hostname}:{self._connection.port}"
        token = os.environ.get("TILTYARD_TOKEN")
        self._headers = {"content-type": "application/json", **({"authorization": f"Bearer {token}"} if token else {})}

    def ask(self, method: str, path: str, body: str | None = None, patience: float = PATIENCE_SECONDS) -> Any:
        failed_at: float | None = None
        delay = 0.0
        while True:
            try:
                return self._ask_once(method, path, body)
            except (OSError, http.client.HTTPException) as error:
                self._connection.close()
                failed_at = failed_at or time.monotonic()
                if time.monotonic() - failed_at >= patience:
                    raise ServiceError(f"Tiltyard cannot be reached at {self._name}: {error}") from None
            time.sleep(delay)
            delay = min(2.0, delay * 2 + 0.05)

    def _ask_once(self, method: str, path: str, body: str | None) -> Any:
        self._connection.request(method, self._base + path, body and body.encode(), self._headers)
        reply = self._connection.getresponse()
        text = reply.read().decode(errors="replace")
        if reply.status in (502, 503, 504):
            raise http.client.HTTPException(f"it answered {reply.status}")
        try:
            value = json.loads(text or "{}")
            if reply.status < 300:
                return value
            message = value["error"]
        except (ValueError, KeyError, TypeError):
            message = f"{self._name} is not a rollout service: it answered {reply.status} {text[:200]!r}"
        raise Refused(reply.status, f"Tiltyard: {message}")

    def close(self) -> None:
        self._connection.close()
