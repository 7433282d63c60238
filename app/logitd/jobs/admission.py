"""All that can be told about a training request without fitting it. A helper process checks a big one."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from logitd.backend import Backend, open_backend
from logitd.datasets.service import dataset_path, read_dataset
from logitd.jobs.queue import Lane
from logitd.jobs.schemas import TrainRequest
from logitd.jobs.spec import STORED_SPEC, read_spec
from logitd.payloads.body import parse_body
from logitd.payloads.storage import dump_payload
from logitd.problems import Problem
from logitd.settings import Settings
from logitfit import feasibility
from logitfit.data import Matrix
from logitfit.features.columns import TrainingSet
from logitfit.features.prepare import prepare
from logitfit.options import Spec
from logitfit.tables.options import ReadOptions

_LIGHT_DATASET_BYTES = 2**22
# Values read by the solver, in all its passes: about a second's work.
_SHORT_JOB_WORK = 3e8


class TooHeavy(Exception):
    """The request is short, but the data set that it names is not."""


@dataclass(frozen=True)
class Admitted:
    name: str | None
    spec: bytes
    dataset_id: str | None
    inline_file: Path | None
    lane: Lane


def admit(
    backend: Backend, body: bytes, reading: ReadOptions, folder: Path, only_if_light: bool = False
) -> Admitted:
    settings = backend.settings
    payload = parse_body(body, settings.input_limits, reading)
    options = dict(payload.fields)
    own = {name: options.pop(name) for name in TrainRequest.model_fields if name in options}
    request, spec = TrainRequest.model_validate(own), read_spec(options)
    stored = None
    if request.dataset is not None:
        file = dataset_path(backend, request.dataset)
        if only_if_light and file.stat().st_size > _LIGHT_DATASET_BYTES:
            raise TooHeavy
        stored = read_dataset(file)
    training = prepare(payload.examples(stored), spec, settings.input_limits)
    terms = sum(feature.width for feature in feasibility.check(training, spec).features)
    _check_limits(settings, spec, terms)
    if inline_file := (folder / "input.arrow" if payload.has_inline else None):
        inline_file.write_bytes(dump_payload(payload))
    lane = _lane(spec, training, terms)
    return Admitted(request.model, STORED_SPEC.dump_json(spec), request.dataset, inline_file, lane)


def admit_in_helper(settings: Settings, body: bytes | Path, reading: ReadOptions, folder: Path) -> Admitted:
    with closing(open_backend(settings)) as backend:
        return admit(backend, body.read_bytes() if isinstance(body, Path) else body, reading, folder)


def _check_limits(settings: Settings, spec: Spec, terms: int) -> None:
    if terms > settings.max_terms:
        detail = f"The model would have {terms:,} terms, and the limit is {settings.max_terms:,}."
        raise Problem(413, f"{detail} Exclude some columns, or raise LOGITD_MAX_TERMS.")
    for name in ("epochs", "max_iter"):
        if (getattr(spec.hyperparameters, name) or 0) > settings.max_epochs:
            detail = f"{name} is over the limit of {settings.max_epochs:,}."
            raise Problem(422, f"{detail} Ask for fewer, or raise LOGITD_MAX_EPOCHS.")


def _lane(spec: Spec, training: TrainingSet, terms: int) -> Lane:
    """A rough guess is enough: it only has to keep minutes of work out of the short lane."""
    options = spec.hyperparameters.in_force()
    rows, inputs = len(training), training.inputs
    values = inputs.values.size if isinstance(inputs, Matrix) else rows * len(inputs)
    one_pass = values + 10 * rows + 1000
    if options.uses_gd:
        steps = training.observations() // options.batch_size if options.batch_size else 1
        work = (options.epochs or 1) * (one_pass + 1000 * steps)
    else:
        work = (200 if options.solver == "lbfgs" or options.l1_ratio else 30) * one_pass + terms**3 // 10
    fits = 1 + ((spec.validation.folds or 1) if spec.validation else 0)
    if options.penalty == "cv" or terms > rows or options.estimator == "firth":
        fits *= 30
    return "short" if work * fits <= _SHORT_JOB_WORK else "long"
