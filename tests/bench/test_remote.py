"""`bench --on`, against a real sshd on loopback whose keys and settings are all its own."""

import getpass
import json
import os
import select
import shutil
import socket
import subprocess
import sysconfig
import threading
import time
import venv
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace

import onnx
import pytest

from edgeclf.bench import events

NUMPY, LITERT, ORT = ("numpy", "numpy.libs"), ("ai_edge_litert",), ("onnxruntime",)


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture(scope="module")
def server(tool, tmp_path_factory):
    home = tmp_path_factory.mktemp("sshd")
    (home / "tmp").mkdir()
    for key in ("host", "user"):
        command = [tool("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", home / key]
        subprocess.run(command, check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (home / "sshd_config").write_text(f"""
        ListenAddress 127.0.0.1:{port}
        HostKey {home}/host
        PidFile {home}/pid
        AuthorizedKeysFile {home}/user.pub
        AuthenticationMethods publickey
        KexAlgorithms curve25519-sha256
        StrictModes no
        PermitUserRC no
        SetEnv HOME={home} TMPDIR={home}/tmp OPENBLAS_NUM_THREADS=1
    """)
    (home / ".bashrc").write_text("echo 'Welcome to the board'\n")
    command = [tool("sshd"), "-D", "-e", "-f", home / "sshd_config"]
    if os.geteuid() == 0 and not Path("/run/sshd").exists():
        # As root, sshd insists on this folder: give it one that no other process sees.
        script = 'mount -t tmpfs tmpfs /run && mkdir /run/sshd && exec "$@"'
        command = [tool("unshare"), "--mount", "sh", "-c", script, "sh", *command]
    with subprocess.Popen(command) as process:
        try:
            eventually(lambda: (home / "pid").exists() or process.poll() is not None)
            assert process.poll() is None
            yield SimpleNamespace(home=home, port=port, scratch=home / "tmp")
        finally:
            process.terminate()


@pytest.fixture
def bench_on(cli, server, tmp_path):
    """Run bench on a board whose Python has only `packages`."""

    def run(*arguments, packages=NUMPY + LITERT, trusted="host", port=None, startup="", code=0):
        python = tmp_path / "the board"
        venv.create(python, symlinks=True)
        (site,) = python.glob("lib/*/site-packages")
        for name in packages:
            (site / name).symlink_to(Path(sysconfig.get_path("purelib"), name))
        (site / "sitecustomize.py").write_text(startup)
        known = f"board {(server.home / f'{trusted}.pub').read_text()}" if trusted else ""
        (tmp_path / "known_hosts").write_text(known)
        (tmp_path / "ssh_config").write_text(f"""
            HostName 127.0.0.1
            Port {port or server.port}
            HostKeyAlias board
            IdentityFile {server.home}/user
            IdentityAgent none
            IdentitiesOnly yes
            UserKnownHostsFile {tmp_path}/known_hosts
            GlobalKnownHostsFile /dev/null
            BatchMode yes
            RequestTTY force
        """)
        options = ["--on", f"{getpass.getuser()}@board", "--ssh-config", "ssh_config"]
        options += ["--python", python / "bin/python", "--seconds", "0.01"]
        result = cli("bench", *options, *arguments, code=code)
        eventually(lambda: not any(server.scratch.iterdir()))
        return result

    return run


def test_both_runtimes_are_measured_and_compared(bench_on, tiny_bundle, server):
    awkward = Path(shutil.copy(tiny_bundle.tflite, "it's $(a) `b`; é.tflite"))
    onnx.save(onnx.load(tiny_bundle.onnx), "split.onnx", save_as_external_data=True)
    arguments = awkward, "split.onnx", "--threads", "1,2", "--json"
    result = json.loads(bench_on(*arguments, packages=NUMPY + LITERT + ORT).stdout)
    order = [(file, threads) for threads in (1, 2) for file in (awkward.name, "split.onnx")]
    assert [(row["file"], row["threads"]) for row in result["timings"]] == order
    assert all(row["median_us"] > 0 and row["peak_bytes"] for row in result["timings"])
    assert [(row["same_class"], row["agrees"]) for row in result["comparisons"]] == [(32, True)] * 4
    assert result["skipped"] == [] and not (server.home / ".cache").exists()


def test_one_runtime_is_enough_for_a_bundle(bench_on, tiny_bundle):
    text = bench_on(tiny_bundle.folder).stdout
    assert text.count("32 of 32") == 2
    assert f"Not measured: {tiny_bundle.onnx}" in text and "pip install onnxruntime" in text


@pytest.mark.parametrize(("packages", "wanted"), [(NUMPY, "ai-edge-litert"), ((), "numpy")])
def test_it_says_what_to_install(bench_on, tiny_bundle, packages, wanted):
    message = bench_on(tiny_bundle.tflite, packages=packages, code=2).stderr
    assert f"pip install {wanted}" in message and "@board" in message


def test_a_board_without_python(bench_on, tiny_bundle):
    assert "--python" in bench_on(tiny_bundle.tflite, "--python", "~/none/python", code=2).stderr


def test_a_board_that_computes_wrongly_fails(bench_on, tiny_bundle):
    startup = (
        "from ai_edge_litert.interpreter import Interpreter\n"
        "right = Interpreter.get_tensor\n"
        "Interpreter.get_tensor = lambda *arguments: right(*arguments)[..., ::-1]\n"
    )
    text = bench_on(tiny_bundle.tflite, startup=startup, code=1).stdout
    assert "0 of 32" in text and "FAIL" in text


@pytest.mark.parametrize("trusted", [None, "user"], ids=["unknown", "changed"])
def test_the_host_key_is_checked(bench_on, tiny_bundle, tmp_path, server, trusted):
    message = bench_on(tiny_bundle.tflite, trusted=trusted, code=2).stderr
    assert "Host key verification failed" in message and len(message.splitlines()) == 2
    host_key = (server.home / "host.pub").read_text().split()[1]
    assert host_key not in (tmp_path / "known_hosts").read_text()


def test_a_host_is_never_read_as_an_option(bench_on, tiny_bundle, tmp_path):
    message = bench_on(tiny_bundle.tflite, "--on=-Eplanted", code=2).stderr
    assert "-Eplanted" in message and not (tmp_path / "planted").exists()


@contextmanager
def relay(port, cut):
    """Pass one connection on to `port` until `cut` is set."""

    def forward():
        with listener.accept()[0] as near, socket.create_connection(("127.0.0.1", port)) as far:
            other = {near: far, far: near}
            while not cut.is_set():
                for end in select.select(list(other), [], [], 0.02)[0]:
                    other[end].sendall(end.recv(2**16))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=forward, daemon=True).start()
        yield listener.getsockname()[1]


def test_a_dropped_connection_ends_the_run_and_leaves_nothing(
    bench_on, tiny_bundle, server, monkeypatch
):
    cut, uploaded = threading.Event(), []

    def progress(*_):
        uploaded.extend(path.name for path in server.scratch.rglob("*.tflite"))
        cut.set()
        return nullcontext(lambda steps: None)

    monkeypatch.setattr(events, "progress", progress)
    with relay(server.port, cut) as port:
        result = bench_on(tiny_bundle.tflite, "--seconds", "600", port=port, code=2)
    assert uploaded == ["model.int8.tflite"]
    assert "dropped" in result.stderr and not result.stdout
