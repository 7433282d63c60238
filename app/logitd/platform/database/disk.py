"""Lets a full disk be freed through the API, although SQLite needs room even to delete."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa

from logitd.platform.settings import MIB, Settings

_RESERVE_BYTES, _STEP_BYTES = 16 * MIB, 2 * MIB
_PAGES_AT_ONCE = 128
_INCREMENTAL = 2


def keep_reserve(settings: Settings) -> None:
    """Set some disk aside, as a file, while there is plenty."""
    if settings.database_url is None:
        with suppress(OSError), _reserve(settings).open("ab") as file:
            if shutil.disk_usage(settings.data_dir).free > 2 * _RESERVE_BYTES:
                file.write(os.urandom(max(0, _RESERVE_BYTES - file.tell())))


def draw_on_reserve(settings: Settings) -> None:
    """Call before a start or a deletion. It gives up a part, and only if the disk is full."""
    with suppress(OSError):
        if shutil.disk_usage(settings.data_dir).free < _STEP_BYTES // 2:
            os.truncate(reserve := _reserve(settings), max(0, reserve.stat().st_size - _STEP_BYTES))


def allow_shrinking(engine: sa.Engine) -> None:
    """An existing file must be rewritten once. With no room for that, it waits for a later start."""
    with suppress(sa.exc.OperationalError), engine.connect() as connection:
        if connection.exec_driver_sql("PRAGMA auto_vacuum").scalar() != _INCREMENTAL:
            connection.exec_driver_sql(f"PRAGMA auto_vacuum = {_INCREMENTAL}")
            connection.exec_driver_sql("VACUUM")


def shrink(engine: sa.Engine) -> None:
    """Give the pages of deleted rows back, a few at a time since each move goes through the log."""
    if engine.dialect.name != "sqlite":
        return
    with suppress(sa.exc.OperationalError), engine.connect() as connection:
        free = connection.exec_driver_sql("PRAGMA freelist_count").scalar_one()
        for _ in range(free // _PAGES_AT_ONCE):
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            # The driver runs one step of this statement, and so frees one page.
            for _ in range(_PAGES_AT_ONCE):
                connection.exec_driver_sql("PRAGMA incremental_vacuum(1)")
            connection.commit()
            connection.exec_driver_sql("PRAGMA wal_checkpoint").all()


def _reserve(settings: Settings) -> Path:
    return settings.data_dir / "reserve"
