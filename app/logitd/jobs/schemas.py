from datetime import datetime
from itertools import product

from pydantic import BaseModel, ConfigDict

from logitd.jobs.states import Status
from logitd.payloads.schemas import LabelledRowFields
from logitd.platform.database.tables import AnyRow
from logitd.platform.problems import ProblemDocument
from logitd.registry.refs import Name
from logitfit.base.progress import Progress

# Who survived the Titanic (Dawson, 1995).
_GROUPS = product(("No", "Yes"), ("Child", "Adult"), ("Male", "Female"), ("1st", "2nd", "3rd", "Crew"))
_DIED = (0, 0, 35, 0, 0, 0, 17, 0, 118, 154, 387, 670, 4, 13, 89, 3)
_SURVIVED = (5, 11, 13, 0, 1, 13, 14, 0, 57, 14, 75, 192, 140, 80, 76, 20)
TITANIC = {
    "model": "titanic",
    "target": "Survived",
    "weight": "Freq",
    "data": [
        {"Class": travel_class, "Sex": sex, "Age": age, "Survived": survived, "Freq": count}
        for (survived, age, sex, travel_class), count in zip(_GROUPS, _DIED + _SURVIVED, strict=True)
    ],
}


class TrainRequest(LabelledRowFields):
    """The rows as `X` and `y`, or as `data` or `dataset` with `target`, and how to fit them."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    model: Name | None = None
    """Each success adds a version under this name. One is made up if it is absent."""


class Job(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    id: str
    status: Status
    name: str
    """The name that the model will have."""
    model: str | None
    """The new version's ref, once the job has succeeded."""
    progress: Progress
    warnings: list[str]
    error: ProblemDocument | None
    crashes: int
    """How many workers died while running it."""
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None

    @classmethod
    def from_row(cls, row: AnyRow) -> Job:
        return cls(**row._asdict(), model=f"{row.name}:{row.version}" if row.version else None)
