import pytest

from store.server import new_database, run_mariadb


@pytest.fixture(scope="session")
def mariadb(tool, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mariadb")
    with run_mariadb(tool("mariadb-install-db"), tool("mariadbd"), folder) as socket:
        yield socket


@pytest.fixture
def server_url(mariadb):
    return new_database(mariadb)


@pytest.fixture(params=["sqlite", "mariadb"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "test.db")
    return request.getfixturevalue("server_url")
