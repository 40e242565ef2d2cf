"""QEMU runs this for each connection that a guest makes: it joins standard input to a port on loopback."""

import contextlib
import select
import socket
import sys


def relay(guest, server):
    while True:
        for source in select.select([guest, server], [], [])[0]:
            if not (data := source.recv(65536)):
                return
            (server if source is guest else guest).sendall(data)


if __name__ == "__main__":
    with contextlib.suppress(ConnectionError):
        relay(socket.socket(fileno=0), socket.create_connection(("127.0.0.1", int(sys.argv[1]))))
