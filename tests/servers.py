"""Real Redis, Postgres and llama.cpp servers on loopback, which last as long as a `with` block."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.request import urlopen


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def postgres_programs():
    """The folder of the Postgres server's programs, which Debian keeps off PATH."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    return next((Path(path).parent for path in found if path), None)


@contextmanager
def redis_server():
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            _wait_for(port)
            yield f"redis://127.0.0.1:{port}"
        finally:
            server.kill()


@contextmanager
def postgres_server():
    port, programs = free_port(), postgres_programs()
    user = "postgres" if os.geteuid() == 0 else None  # Postgres refuses to run as root.
    with tempfile.TemporaryDirectory() as data:

        def call(program, *arguments):
            command = [programs / program, "-D", data, *arguments]
            subprocess.run(command, user=user, cwd=data, check=True, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(data, user)
        call("initdb", "--auth=trust", "--username=test", "--encoding=UTF8", "--no-sync")
        call("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {data} -F")
        try:
            yield f"postgresql://test@127.0.0.1:{port}/postgres"
        finally:
            call("pg_ctl", "stop", "-m", "immediate")


@contextmanager
def llama_server(program, window):
    port = free_port()
    command = [program, "--host", "127.0.0.1", "--port", str(port), "--ctx-size", str(window)]
    command += ["--threads", "1"]  # More would spin while other tests hold the cores.
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while not _is_healthy(port):
                assert server.poll() is None, f"{program} has stopped"
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def _is_healthy(port):
    try:
        with urlopen(f"http://127.0.0.1:{port}/health"):
            return True
    except OSError:
        return False


def _wait_for(port):
    for _ in range(500):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.02)
    raise TimeoutError(f"nothing listens on port {port}")
