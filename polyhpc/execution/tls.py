"""Mutual TLS between the driver and its workers. Dask's default is no authentication."""

import ssl
from contextlib import suppress
from pathlib import Path
from typing import Any

from distributed import Security

from polyhpc.errors import PolyhpcError

_SCRATCH_CONTEXT = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class _Socket(ssl.SSLSocket):
    """An error that a closed connection leaves in OpenSSL's queue breaks a healthy one (CPython
    148594). Python has no call to clear the queue, but does so when it refuses a list of ciphers.
    """

    def read(self, *arguments: Any, **options: Any) -> Any:
        with suppress(ssl.SSLError):
            _SCRATCH_CONTEXT.set_ciphers("")
        return super().read(*arguments, **options)

    def send(self, *arguments: Any, **options: Any) -> int:
        with suppress(ssl.SSLError):
            _SCRATCH_CONTEXT.set_ciphers("")
        return super().send(*arguments, **options)


class SteadySecurity(Security):
    """Dask's credentials, on sockets that do not have that fault."""

    def _get_tls_context(self, *arguments: Any) -> ssl.SSLContext | None:
        if context := super()._get_tls_context(*arguments):
            context.sslsocket_class = _Socket
        return context


def write_keys(folder: Path) -> None:
    """Leave a new key and its certificate in `folder`, which only its owner may enter."""
    if folder.stat().st_mode & 0o077:
        raise PolyhpcError(
            f"{folder.parent}: this file system cannot keep a key from other users; "
            "set cluster.shared_temp_directory to one that can."
        )
    made = Security.temporary()
    (folder / "key.pem").touch(mode=0o600)
    (folder / "key.pem").write_text(made.tls_worker_key + made.tls_worker_cert)


def read_keys(folder: Path) -> Security:
    """Credentials that admit only the holders of the key in `folder`."""
    pem, roles = str(folder / "key.pem"), ("scheduler", "worker", "client")
    files = {f"tls_{role}_{part}": pem for role in roles for part in ("key", "cert")}
    return SteadySecurity(require_encryption=True, tls_ca_file=pem, **files)
