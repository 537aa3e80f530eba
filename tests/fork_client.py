"""Stands in for `python`: `fork_client.py SOCKET ARGUMENTS...` has `fork_server.py` run them.

The fork gets this process's streams, folder, environment and signals, and this process ends as the fork does.
SIGKILL cannot be passed on, so SIGUSR1 asks for it.
"""

import marshal
import os
import signal
import socket
import sys

with socket.socket(socket.AF_UNIX) as server:
    server.connect(sys.argv[1])
    request = marshal.dumps((sys.argv[2:], os.getcwd(), dict(os.environ)))  # noqa: PTH109 - pathlib is slow to import
    socket.send_fds(server, [len(request).to_bytes(4)], [0, 1, 2])
    server.sendall(request)
    passed_on = {signal.SIGINT: signal.SIGINT, signal.SIGTERM: signal.SIGTERM, signal.SIGUSR1: signal.SIGKILL}
    for number in passed_on:
        signal.signal(number, lambda number, _: server.send(bytes([passed_on[number]])))
    status = int(server.recv(16))
if status < 0:
    if -status != signal.SIGKILL:
        signal.signal(-status, signal.SIG_DFL)
    signal.raise_signal(-status)
sys.exit(status)
