"""The two ways to run logitd, behind one face."""

from contextlib import ExitStack

from tests.support.service import Process, Service


class Stack(ExitStack):
    """API and worker processes that share records and files. All are killed when the block ends."""

    def __init__(self, folder, postgres=None, store=None, **settings):
        super().__init__()
        self._folder, self._store, self.processes = folder, store, []
        self.settings = {"worker_timeout_seconds": 3, **settings}
        if postgres:
            self.settings = {
                "database_url": postgres.new_database(),
                "storage_url": store.new_url(),
                **self.settings,
            }

    def add_api(self):
        """Launched, but not yet ready."""
        service = self._add(Service, "--no-worker")
        self.callback(service.api.close)
        return service

    def add_worker(self):
        return self._add(Process, "worker")

    def stored_keys(self):
        """Of data sets and inputs."""
        if self._store:
            keys = self._store.keys(self.settings["storage_url"])
        else:
            files = self._folder / "data" / "files"
            keys = {str(path.relative_to(files)) for path in files.glob("*/*")}
        return {key for key in keys if not key.startswith("owners/")}

    def scratch(self):
        return list(self._folder.glob("*/scratch/*"))

    def _add(self, kind, argument):
        # With a bucket, processes have no folder in common, as on separate machines.
        data_dir = self._folder / (f"node{len(self.processes)}" if self._store else "data")
        process = kind(
            data_dir, argument, environment=self._store and self._store.environment, **self.settings
        )
        self.processes.append(process.launch())
        self.callback(process.kill)
        return process
