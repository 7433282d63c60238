"""Stored files, in the data folder or on S3. A file is written once, and appears whole or not at all."""

import fcntl
import os
import shutil
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

import structlog
from obstore.exceptions import BaseError, GenericError
from obstore.store import S3Store

from logitd.platform.breaker import Breaker
from logitd.platform.checksums import is_intact
from logitd.platform.problems import Problem
from logitd.platform.settings import Settings

FOLDERS = ("datasets", "inputs")
# A failed upload in parts waits this long twice: for a part, and then to abort.
_SILENCE = timedelta(seconds=15)
_PARTS_AT_ONCE = 4
_IN_USE_SECONDS = 30
_TIME_TO_LOCK_SECONDS = 3


def dataset_key(dataset_id: str) -> str:
    return f"datasets/{dataset_id}.arrow"


def input_key(job_id: str) -> str:
    return f"inputs/{job_id}.arrow"


class Storage(ABC):
    def __init__(self, settings: Settings) -> None:
        self.scratch_folder = settings.scratch_dir
        self.scratch_folder.mkdir(parents=True, exist_ok=True)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty folder, deleted afterwards, on the disk that `put` moves files from."""
        with (
            tempfile.TemporaryDirectory(dir=self.scratch_folder, ignore_cleanup_errors=True) as folder,
            _opened(Path(folder)) as descriptor,
        ):
            fcntl.flock(descriptor, fcntl.LOCK_SH)
            yield Path(folder)

    def sweep_scratch(self) -> None:
        """Delete the folders of processes that died. A live one holds a lock on each of its own."""
        for folder in self.scratch_folder.iterdir():
            with suppress(FileNotFoundError, BlockingIOError), _opened(folder) as descriptor:
                if folder.stat().st_mtime < time.time() - _TIME_TO_LOCK_SECONDS:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder, ignore_errors=True)

    def checked_path(self, key: str) -> Path:
        """`path`, for a file with a checksum. Raises a 410 problem if it is missing or damaged."""
        try:
            if is_intact(file := self.path(key)) or (
                self._drop_copy(key) and is_intact(file := self.path(key))
            ):
                return file
            fault = "is damaged: it does not match its checksum"
        except FileNotFoundError:
            fault = "is missing. The API and its workers must share one data folder or bucket"
        raise Problem(
            410, f"The stored file {key} {fault}. Send the rows again, or restore it from a backup."
        )

    def _drop_copy(self, key: str) -> bool:
        """Says whether `path` would now fetch the file afresh."""
        return False

    @abstractmethod
    def put(self, key: str, file: Path) -> None:
        """Store a scratch file durably. It is moved, not copied."""

    @abstractmethod
    def path(self, key: str) -> Path:
        """A local file to read or memory-map. Raises FileNotFoundError."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """Remove the file, if there is one. Whoever has it open or mapped can read on."""

    @abstractmethod
    def listing(self, folder: str) -> dict[str, float]:
        """Each key in the folder, with the time when it was written."""


class FolderStorage(Storage):
    def __init__(self, settings: Settings, root: Path) -> None:
        super().__init__(settings)
        self.root = root

    def put(self, key: str, file: Path) -> None:
        _flush(file)
        (self.root / key).parent.mkdir(parents=True, exist_ok=True)
        _flush(file.replace(self.root / key).parent)

    def path(self, key: str) -> Path:
        return (self.root / key).resolve(strict=True)

    def delete(self, key: str) -> None:
        (self.root / key).unlink(missing_ok=True)

    def listing(self, folder: str) -> dict[str, float]:
        return {key: status.st_mtime for key, status in self.statuses(folder).items()}

    def statuses(self, folder: str) -> dict[str, os.stat_result]:
        found = {}
        for file in (self.root / folder).glob("*"):
            with suppress(FileNotFoundError):
                found[f"{folder}/{file.name}"] = file.stat()
        return found


class BucketStorage(Storage):
    """Keeps local copies of the files in use, so that they too can be memory-mapped."""

    def __init__(self, settings: Settings, url: str) -> None:
        super().__init__(settings)
        endpoint = os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT", "")
        self._bucket = S3Store.from_url(
            url,
            client_options={
                "timeout": timedelta(hours=1),
                "read_timeout": _SILENCE,
                "allow_http": endpoint.startswith("http://"),
            },
            retry_config={"max_retries": 4, "retry_timeout": _SILENCE / 2},
        )
        self._breaker, self._deleter = Breaker(BaseError, GenericError), ThreadPoolExecutor(1, "deleter")
        self._copies = FolderStorage(settings, settings.data_dir.resolve() / "copies")
        self._copy_budget = settings.max_cached_file_bytes

    def put(self, key: str, file: Path) -> None:
        try:
            with self._breaker.guard():
                self._bucket.put(key, file, max_concurrency=_PARTS_AT_ONCE)
        except FileNotFoundError:
            raise Problem(502, "The bucket in LOGITD_STORAGE_URL does not exist. Create it.") from None
        self._copies.put(key, file)

    def path(self, key: str) -> Path:
        with suppress(FileNotFoundError):
            os.utime(copy := self._copies.path(key))
            return copy
        with self.scratch() as folder:
            with (folder / "copy").open("wb") as file, self._breaker.guard():
                file.writelines(self._bucket.get(key).stream(min_chunk_size=2**20))
            self._copies.put(key, folder / "copy")
        return self._copies.path(key)

    def delete(self, key: str) -> None:
        """In the background, so that nothing waits for the store. What fails is left for the sweep."""
        self._copies.delete(key)
        self._deleter.submit(self._delete, key)

    def _delete(self, key: str) -> None:
        try:
            with self._breaker.guard():
                self._bucket.delete(key)
        except Exception:
            structlog.get_logger().warning("a file is left for the next sweep", key=key, exc_info=True)

    def _drop_copy(self, key: str) -> bool:
        self._copies.delete(key)
        return True

    def listing(self, folder: str) -> dict[str, float]:
        return {
            item["path"]: item["last_modified"].timestamp() for item in self._bucket.list(folder).collect()
        }

    def trim_copies(self, wanted: set[str]) -> None:
        """Drop the copies of files that are not wanted, and the least recently used past the budget."""
        copies = {key: status for folder in FOLDERS for key, status in self._copies.statuses(folder).items()}
        room = self._copy_budget
        for key in sorted(copies, key=lambda key: -copies[key].st_mtime):
            room -= copies[key].st_size if key in wanted else 0
            in_use = time.time() - copies[key].st_mtime < _IN_USE_SECONDS
            if not in_use and (key not in wanted or room < 0):
                self._copies.delete(key)


def open_storage(settings: Settings) -> Storage:
    if settings.storage_url:
        return BucketStorage(settings, settings.storage_url)
    return FolderStorage(settings, settings.data_dir.resolve() / "files")


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _flush(path: Path) -> None:
    with _opened(path) as descriptor:
        os.fsync(descriptor)
