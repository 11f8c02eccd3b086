import getpass
import itertools
import subprocess
import time

import pymysql
import pytest

numbers = itertools.count()


@pytest.fixture(scope="session")
def mariadb(tool, tmp_path_factory):
    """The socket of a private server, which listens on no port."""
    folder = tmp_path_factory.mktemp("mariadb")
    socket = folder / "s"
    shared = ["--no-defaults", f"--datadir={folder / 'data'}", "--innodb-log-file-size=16M"]
    shared += [f"--user={getpass.getuser()}", f"--tmpdir={folder}"]
    install = ["--auth-root-authentication-method=normal", "--skip-test-db"]
    subprocess.run([tool("mariadb-install-db"), *shared, *install], check=True, capture_output=True)
    # MySQL 8 and SingleStore group strictly, and edgeclf must not inherit a table's defaults.
    strict = ["--sql-mode=ONLY_FULL_GROUP_BY,STRICT_ALL_TABLES", "--default-storage-engine=MyISAM"]
    private = ["--skip-networking", f"--socket={socket}", f"--log-error={folder / 'log'}"]
    with subprocess.Popen([tool("mariadbd"), *shared, *strict, *private]) as server:
        try:
            while not socket.exists():
                assert server.poll() is None, (folder / "log").read_text()
                time.sleep(0.05)
            yield socket
        finally:
            server.kill()


@pytest.fixture
def server_url(mariadb):
    database = f"test{next(numbers)}"
    with pymysql.connect(unix_socket=str(mariadb), user="root") as connection:
        connection.query(f"CREATE DATABASE {database} CHARACTER SET latin1")
    return f"mysql://root@/{database}?unix_socket={mariadb}"


@pytest.fixture(params=["sqlite", "mariadb"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "test.db")
    return request.getfixturevalue("server_url")
