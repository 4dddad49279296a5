"""The process in which a worker's items run, alone or as MPI ranks.

Dask cannot time a task out, start MPI, or tell a task that crashed from a node that failed.
This process lives from task to task, so imports and compiled code are paid for once.
It sends None when it wants items, (position, pickled result) for each, or the text of an error.
"""

import os
import pickle
import queue
import sys
import threading
import traceback
from collections.abc import Iterator
from multiprocessing.connection import Connection
from typing import Any

from polyhpc.errors import PolyhpcError


def _listen(worker: Connection, inbox: queue.SimpleQueue[Any]) -> None:
    try:
        while True:
            inbox.put(worker.recv())
    finally:
        os._exit(1)  # The worker is gone, so nobody wants the item that is running.


def _serve(worker: Connection, ranks: int) -> None:
    comm, inbox = None, queue.SimpleQueue[Any]()
    if ranks > 1:
        from mpi4py.MPI import COMM_WORLD as comm  # type: ignore[assignment]
    if comm and comm.size != ranks:
        raise PolyhpcError(f"mpiexec did not start {ranks} ranks; use the one that mpi4py uses.")
    if is_root := not comm or comm.rank == 0:
        threading.Thread(target=_listen, args=(worker, inbox), daemon=True).start()
    send = worker.send if is_root else lambda _: None

    def receive() -> Any:
        message = inbox.get() if is_root else None
        return comm.bcast(message) if comm else message

    def items() -> Iterator[Any]:
        send(None)
        yield from map(pickle.loads, receive())

    function = receive()
    while True:
        for position, result in function(items()):
            send((position, pickle.dumps(result)))


if __name__ == "__main__":
    connection = Connection(int(sys.argv[1]))
    os.set_inheritable(connection.fileno(), False)
    try:
        _serve(connection, ranks=int(sys.argv[2]))
    except PolyhpcError as error:
        connection.send(str(error))
    except BaseException as error:
        at = traceback.extract_tb(error.__traceback__)[-1]
        connection.send(f"{type(error).__name__}: {error} ({at.filename}, line {at.lineno})"[:2000])
    finally:
        os._exit(1)  # MPI's own exit would wait for the other ranks.
