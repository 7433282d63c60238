"""All that can be told about a training request without fitting it. A helper process checks a big one."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from logitd.datasets.service import read_dataset
from logitd.jobs.schemas import TrainRequest
from logitd.jobs.spec import STORED_SPEC, read_spec
from logitd.payloads.body import body_bytes, parse_body
from logitd.payloads.storage import write_payload
from logitd.platform.checksums import append_checksum
from logitd.platform.problems import Problem
from logitd.platform.processes.ledger import Room
from logitd.platform.queue import Lane
from logitd.platform.settings import Settings
from logitfit.base.memory import accounted
from logitfit.data import Matrix
from logitfit.files.options import ReadOptions
from logitfit.fit import feasibility
from logitfit.fit.footprint import reserve_fit
from logitfit.inputs.prepare import prepare
from logitfit.options import Spec
from logitfit.values.columns import TrainingSet

# Values read by the solver, in all its passes: about a second's work.
_SHORT_JOB_WORK = 3e8
# What any fit costs, however few its rows.
_WORK_OF_A_FIT = 5e5


@dataclass(frozen=True)
class Submission:
    body: bytes | Path
    reading: ReadOptions
    inline_file: Path
    """Where any rows in the request are to be written."""
    idempotency_key: str | None


@dataclass(frozen=True)
class Admitted:
    name: str | None
    spec: bytes
    dataset_id: str | None
    has_inline: bool
    lane: Lane


def admit(
    settings: Settings, room: Room | None, submission: Submission, dataset: Path | None
) -> Admitted | str:
    """It calls no database or store. Lacking a data set's file, it gives the id, and is asked again."""
    payload = parse_body(body_bytes(submission.body), settings.input_limits, submission.reading)
    options = dict(payload.fields)
    own = {name: options.pop(name) for name in TrainRequest.model_fields if name in options}
    request, spec = TrainRequest.model_validate(own), read_spec(options)
    if request.dataset is not None and dataset is None:
        return request.dataset
    training = prepare(payload.examples(dataset and read_dataset(dataset)), spec, settings.input_limits)
    encoding = feasibility.check(training, spec)
    terms = len(encoding)
    _check_limits(settings, spec, terms)
    if room:
        with accounted(room.check):
            reserve_fit(training, spec, encoding)
    if payload.has_inline:
        with pa.OSFile(str(submission.inline_file), "wb") as sink:
            write_payload(payload, sink)
        append_checksum(submission.inline_file)
    return Admitted(
        name=request.model,
        spec=STORED_SPEC.dump_json(spec),
        dataset_id=request.dataset,
        has_inline=payload.has_inline,
        lane=_lane(spec, training, terms),
    )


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
    values = inputs.values.size if isinstance(inputs, Matrix) else sum(each.arrays[0].size for each in inputs)
    one_pass = values + 10 * rows + 1000
    if options.uses_gd:
        steps = training.observations() // options.batch_size if options.batch_size else 1
        work = (options.epochs or 1) * (one_pass + 1000 * steps)
    else:
        work = (200 if options.solver == "lbfgs" or options.l1_ratio else 30) * one_pass + terms**3 // 10
    fits = 1 + ((spec.validation.folds or 1) if spec.validation else 0)
    is_searched = training.formula and (training.formula.recipe or training.formula.texts)
    if options.penalty == "cv" or terms > rows or options.estimator == "firth" or is_searched:
        fits *= 30
    return "short" if (work + _WORK_OF_A_FIT) * fits <= _SHORT_JOB_WORK else "long"
