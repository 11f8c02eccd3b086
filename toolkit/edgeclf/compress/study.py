"""A search's Optuna study. It holds every result and weight, so that workers can share it."""

import base64
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import optuna
from optuna.exceptions import StorageInternalError
from optuna.trial import TrialState, create_trial
from sqlalchemy.exc import SQLAlchemyError

from edgeclf.errors import InputError
from edgeclf.recipe import Student
from edgeclf.records import Candidate
from edgeclf.store.database import describe_url, parse_url

_CHUNK = 60_000
"""An attribute is a TEXT column, which MySQL limits to 65,535 bytes."""
_ATTEMPTS = 5


@dataclass(frozen=True)
class Result:
    """A finalist has its float `model`, and says whether it `holds` the gate with a margin."""

    student: Student
    candidate: Candidate
    loss: float
    seconds: float
    holds: bool = False
    model: bytes = b""


@contextmanager
def open_study(storage: str, name: str, seed: int) -> Iterator[optuna.Study]:
    try:
        url = parse_url(storage)
    except InputError as error:
        raise InputError(str(error).replace("--url", "--storage")) from None
    if url.drivername == "sqlite":
        Path(url.database or "").parent.mkdir(parents=True, exist_ok=True)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield _join(url.render_as_string(hide_password=False), name, seed)
    except (SQLAlchemyError, StorageInternalError, ImportError) as error:
        # Optuna wraps SQLAlchemy's error, which wraps the driver's.
        inner = error.__cause__ if isinstance(error, StorageInternalError) else error
        reason = getattr(inner, "orig", None) or type(error).__name__
        if isinstance(error, ImportError):
            reason = "its driver is missing; install edgeclf's mysql extra"
        raise InputError(f"Storage {describe_url(storage)}: {reason}. Check --storage.") from None


def _join(url: str, name: str, seed: int) -> optuna.Study:
    # Workers that start together race to create the tables.
    for left in reversed(range(_ATTEMPTS)):
        try:
            study = optuna.create_study(
                storage=url,
                study_name=name,
                direction="minimize",
                pruner=optuna.pruners.PercentilePruner(60, n_startup_trials=3),
                load_if_exists=True,
            )
            break
        except (SQLAlchemyError, RuntimeError):
            if not left:
                raise
            time.sleep(0.5)
    study.sampler = optuna.samplers.TPESampler(
        n_startup_trials=4, seed=(seed + len(study.trials)) % 2**32, constant_liar=True
    )
    return study


def attributes(result: Result) -> dict[str, object]:
    text = base64.b64encode(result.model).decode()
    return {
        "student": result.student.model_dump(mode="json"),
        "candidate": result.candidate.model_dump(mode="json"),
        "loss": result.loss,
        "seconds": result.seconds,
        "holds": result.holds,
    } | {f"model {i:012}": text[i : i + _CHUNK] for i in range(0, len(text), _CHUNK)}


def add_finalist(study: optuna.Study, result: Result) -> None:
    """In one transaction, so that no worker sees half a model."""
    study.add_trial(create_trial(value=result.loss, user_attrs=attributes(result)))


def results(study: optuna.Study) -> list[Result]:
    """Every worker's finished trials and finalists."""
    return [
        Result(
            Student(**stored["student"]),
            Candidate(**stored["candidate"]),
            stored["loss"],
            stored["seconds"],
            stored["holds"],
            base64.b64decode("".join(stored[k] for k in sorted(stored) if k.startswith("model "))),
        )
        for trial in study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        for stored in [trial.user_attrs]
    ]
