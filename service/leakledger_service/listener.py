"""The listening socket, and the server that answers on it."""

import os
import socket

import uvicorn
from fastapi import FastAPI

from leakledger_service.errors import SetupError

_BACKLOG = 2048
_SHUTDOWN_SECONDS = 10


def listen(host: str, port: int) -> socket.socket:
    try:
        # IPv4 first, where a name has both.
        family, _, _, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
    except (socket.gaierror, UnicodeError):
        raise SetupError(f"cannot resolve {host!r}; pass --host an address of this machine") from None
    try:
        listener = socket.create_server(address, family=family, backlog=_BACKLOG)
    except OSError as error:
        why = os.strerror(error.errno) if error.errno else error
        raise SetupError(
            f"cannot listen on {host} port {port}: {why}; pass another --port or --host"
        ) from None
    # asyncio sets this only on sockets that it opened. Without it, a kept-alive request waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    """Where a client on this machine finds the service."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if listener.family == socket.AF_INET6 else f"http://{host}:{port}"


def answer(app: FastAPI, listener: socket.socket) -> None:
    """Serve until SIGINT or SIGTERM."""
    config = uvicorn.Config(
        app, log_level="warning", backlog=_BACKLOG, timeout_graceful_shutdown=_SHUTDOWN_SECONDS
    )
    uvicorn.Server(config).run([listener])
