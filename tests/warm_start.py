"""Starts each command by forking a process that has imported gpuobj, which saves most of its time.

The command is still a process of its own, with its own pipes, folder and variables.
"""

import json
import os
import runpy
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib import import_module

_LONGEST_REQUEST = 1 << 17


@cache
def _server():
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        variables = os.environ | {"PYTHONIOENCODING": "utf-8"}
        command = [sys.executable, "-P", __file__]
        return ours, subprocess.Popen(command, stdin=theirs, env=variables)


def run_warm(arguments, cwd):
    """The exit status, stdout and stderr."""
    pipes, (status, their_status) = [os.pipe(), os.pipe()], os.pipe()
    theirs = [*(write for _, write in pipes), their_status]
    request = json.dumps([arguments, os.path.abspath(cwd), dict(os.environ)])
    socket.send_fds(_server()[0], [request.encode()], theirs)
    for each in theirs:
        os.close(each)
    with ThreadPoolExecutor() as threads:
        code, *output = threads.map(_read_all, [status, *(read for read, _ in pipes)])
    return int(code), *output


def _read_all(descriptor):
    with open(descriptor, "rb") as pipe:
        return pipe.read()


def _serve():
    """Returns only in a child, which is then set up as the command."""
    from gpuobj.cli.commands import COMMANDS

    for name in COMMANDS:
        import_module(f"gpuobj.cli.commands.{name}")
    requests = socket.socket(fileno=os.dup(0))
    while True:
        request, descriptors, *_ = socket.recv_fds(requests, _LONGEST_REQUEST, 3)
        if not request:
            sys.exit()
        stdout, stderr, status = descriptors
        if (child := os.fork()) == 0:
            break
        os.close(stdout)
        os.close(stderr)
        os.write(status, b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        os.close(status)
    requests.close()
    os.close(status)
    for number, descriptor in enumerate((os.open(os.devnull, os.O_RDONLY), stdout, stderr)):
        os.dup2(descriptor, number)
        os.close(descriptor)
    sys.argv[1:], folder, variables = json.loads(request)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)


if __name__ == "__main__":
    _serve()
    runpy.run_module("gpuobj", run_name="__main__")
