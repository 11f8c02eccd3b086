"""A private MariaDB server, for the tests and the benchmark."""

import getpass
import itertools
import subprocess
import time
from contextlib import contextmanager

import pymysql

numbers = itertools.count()


@contextmanager
def run_mariadb(installer, daemon, folder):
    """Yield its socket, which is in `folder`. It listens on no port."""
    socket = folder / "s"
    shared = ["--no-defaults", f"--datadir={folder / 'data'}", f"--tmpdir={folder}"]
    shared += [f"--user={getpass.getuser()}"]
    install = ["--auth-root-authentication-method=normal", "--skip-test-db"]
    subprocess.run([installer, *shared, *install], check=True, capture_output=True)
    # MySQL 8 and SingleStore group strictly, and edgeclf must not inherit a table's defaults.
    strict = ["--sql-mode=ONLY_FULL_GROUP_BY,STRICT_ALL_TABLES", "--default-storage-engine=MyISAM"]
    private = ["--skip-networking", f"--socket={socket}", f"--log-error={folder / 'log'}"]
    with subprocess.Popen([daemon, *shared, *strict, *private]) as server:
        try:
            while not socket.exists():
                assert server.poll() is None, (folder / "log").read_text()
                time.sleep(0.05)
            yield socket
        finally:
            server.kill()


def new_database(socket):
    """The URL of an empty database."""
    database = f"test{next(numbers)}"
    with pymysql.connect(unix_socket=str(socket), user="root") as connection:
        connection.query(f"CREATE DATABASE {database} CHARACTER SET latin1")
    return f"mysql://root@/{database}?unix_socket={socket}"
