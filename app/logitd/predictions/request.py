"""A scoring request's body, and where its work should start."""

import pickle
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from starlette.types import Receive, Scope

from logitd.datasets.service import dataset_path, read_dataset
from logitd.http.access import require_full_key
from logitd.http.bodies import SMALL_BODY, Scratch, declared_length, read_body
from logitd.http.intake import UNCOUNTED_BYTES
from logitd.http.replies import Place
from logitd.payloads.body import Payload, body_bytes, parse_body
from logitd.platform.problems import Problem
from logitd.platform.processes.budget import UNCLAIMED_BYTES
from logitd.platform.processes.helpers import TooHeavy, lightly
from logitd.predictions.served import WIDE, Served, served_of
from logitd.registry.version import Version
from logitd.services import Services
from logitfit.base.limits import Limits
from logitfit.data import Examples
from logitfit.files.options import NO_OPTIONS, ReadOptions
from logitfit.scoring.scorer import ScoreOptions


@dataclass
class Body:
    content: bytes | Path
    limits: Limits
    reading: ReadOptions = NO_OPTIONS
    _parsed: Payload | None = None

    def read(self) -> bytes:
        return body_bytes(self.content)

    def examples(self, dataset: Path | None) -> Examples:
        payload, self._parsed = self._parsed or self._parse(), None
        return payload.examples(None if dataset is None else read_dataset(dataset))

    async def options[T](self, services: Services, validate: Callable[[dict[str, Any]], T]) -> T:
        """The JSON's small fields, validated. They say what the rest is for."""
        if not self.is_big:
            with suppress(TooHeavy):
                self._parsed = lightly(self._parse)
                return validate(self._parsed.fields)
        return await services.helpers.run(partial(self._validated, validate))

    @property
    def is_big(self) -> bool:
        return isinstance(self.content, Path)

    def place(self, served: Served, interval: float | None = None) -> Place:
        # Intervals work on the covariance, which has a value for each pair of terms.
        size = len(served.model.beta) ** 2 if interval else served.work
        return "long" if self.is_big else "thread" if size > WIDE else "loop"

    def prepare_to_wait(self) -> None:
        """Parsed, a body takes many times the memory that was counted for it."""
        if isinstance(self.content, bytes) and len(self.content) > UNCOUNTED_BYTES:
            self._parsed = None

    def _parse(self) -> Payload:
        return parse_body(self.read(), self.limits, self.reading)

    def _validated[T](self, validate: Callable[[dict[str, Any]], T]) -> T:
        options = validate(self._parse().fields)
        if len(pickle.dumps(options)) > SMALL_BODY:
            raise Problem(413, f"The fields beside the rows are over {SMALL_BODY:,} bytes. Shorten them.")
        return options

    def __reduce__(self) -> tuple[object, ...]:
        return Body, (self.content, self.limits, self.reading)


async def receive_body(
    services: Services, scratch: Scratch, scope: Scope, receive: Receive, reading: ReadOptions = NO_OPTIONS
) -> Body:
    is_small = declared_length(scope["logitd.headers"]) <= SMALL_BODY
    content = await (read_body(receive) if is_small else scratch.receive(receive))
    return Body(content, services.settings.input_limits, reading)


async def assign(
    services: Services, version: Version, body: Body, options: ScoreOptions, dataset: Path | None = None
) -> tuple[Served, Place]:
    """Where the work starts. A huge model that only a helper needs is not loaded here as well."""
    is_heavy = dataset or body.is_big or options.explain or options.interval
    if is_heavy and version.document.size > UNCLAIMED_BYTES:
        return Served(version.ref, version.document), "long"
    served = await served_of(services, version)
    return served, "long" if dataset else body.place(served, options.interval)


async def find_dataset(services: Services, scope: Scope, dataset_id: str | None) -> Path | None:
    if dataset_id is None:
        return None
    require_full_key(scope, "dataset")
    return await services.reading_files(dataset_path, services, dataset_id)
