"""What the API and the workers share: the records, the files and the signals between them."""

from dataclasses import dataclass

import sqlalchemy as sa

from logitd.platform.database.engine import create_engine
from logitd.platform.database.signals import Signals
from logitd.platform.settings import Settings
from logitd.platform.storage import Storage, open_storage


@dataclass(frozen=True)
class Backend:
    settings: Settings
    database: sa.Engine
    storage: Storage
    signals: Signals

    def close(self) -> None:
        self.signals.close()
        self.database.dispose()


def open_backend(settings: Settings) -> Backend:
    database = create_engine(settings)
    return Backend(
        settings, database, open_storage(settings), Signals(database, settings.data_dir / "signals")
    )
