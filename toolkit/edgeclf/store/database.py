"""Connections, and errors that never repeat a password."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from edgeclf.errors import InputError

DEFAULT_URL = "predictions.db"
_SERVERS = ("mysql", "mariadb", "singlestoredb")
_SECONDS_TO_WAIT = 60
_EXPECTED = (
    "expected a SQLite file, or mysql://USER:PASSWORD@HOST:PORT/DATABASE (also mariadb:// and "
    "singlestoredb://), with any @ in the password written as %40"
)


def parse_url(text: str) -> URL:
    """A file name means SQLite. All three servers speak MySQL's protocol, by default in PyMySQL."""
    mistyped = ":" in text and ("@" in text or text.lower().startswith(("sqlite:", *_SERVERS)))
    if "://" not in text and not mistyped:
        return URL.create("sqlite", database=text)
    try:
        url = make_url(text.strip())
    except (ArgumentError, ValueError):
        raise InputError(f"--url cannot be read: {_EXPECTED}.") from None
    kind, _, driver = url.drivername.lower().partition("+")
    if kind == "sqlite" and not (url.host or url.username):
        return url.set(drivername="sqlite")
    # After a second @, the rest of the password would be taken for the host, and so be printed.
    if kind not in _SERVERS or not url.database or text.count("@") > 1:
        raise InputError(f"--url cannot be read: {_EXPECTED}.")
    return url.set(drivername=f"mysql+{driver or 'pymysql'}")


def describe_url(text: str) -> str:
    """The database's name for people: no user, password or options."""
    url = parse_url(text)
    if url.drivername == "sqlite":
        return url.database or ""
    return f"{url.database} on {url.query.get('unix_socket') or url.host or 'localhost'}"


def is_sqlite(connection: Connection) -> bool:
    return connection.dialect.name == "sqlite"


@contextmanager
def connect(text: str, *, write: bool = False, create: bool = False) -> Iterator[Connection]:
    """A connection whose uncommitted work is rolled back when the block ends."""
    url = parse_url(text)
    engine = _sqlite(url, write, create) if url.drivername == "sqlite" else _server(url)
    try:
        with _open(engine) as connection:
            yield connection
    except DBAPIError as error:
        reason = error.orig.args[-1] if error.orig and error.orig.args else "the connection failed"
        raise InputError(f"Database {describe_url(text)}: {reason}. Check --url.") from None
    except UnicodeDecodeError:
        raise InputError(f"Database {describe_url(text)} is damaged. Check --url.") from None


def _open(engine: Engine) -> Connection:
    try:
        return engine.connect()
    except (TypeError, ValueError):
        raise InputError("--url has an option or a character that its driver refuses.") from None


def _sqlite(url: URL, write: bool, create: bool) -> Engine:
    if url.database in (None, "", ":memory:"):
        raise InputError(f"--url names no file: {_EXPECTED}.")
    file = Path(str(url.database)).expanduser()
    if create:
        file.parent.mkdir(parents=True, exist_ok=True)
    elif not file.is_file():
        raise InputError(f"{file} does not exist; run `edgeclf db load`, or give --url.")
    engine = create_engine(
        url.set(database=str(file)),
        poolclass=NullPool,
        connect_args={"isolation_level": None, "timeout": _SECONDS_TO_WAIT},
    )
    # Left to itself, Python's driver starts no transaction for DDL.
    begin = "BEGIN IMMEDIATE" if write else "BEGIN"
    event.listen(engine, "begin", lambda connection: connection.exec_driver_sql(begin))
    return engine


def _server(url: URL) -> Engine:
    safe = url.update_query_dict({"charset": "utf8mb4"}).difference_update_query(["autocommit"])
    try:
        return create_engine(safe, poolclass=NullPool)
    except (ImportError, ArgumentError):
        raise InputError(
            f"The driver {url.drivername} is not installed; `pip install 'edgeclf[mysql]'` "
            "installs the default one."
        ) from None
    except ValueError:
        raise InputError("--url has an option that its driver refuses.") from None
