from contextlib import closing

import pytest

from logitd.platform.backend import open_backend
from logitd.platform.settings import Settings
from tests.support.examples import TOY
from tests.support.service import Service


@pytest.fixture(scope="session")
def keyed(tmp_path_factory, api):
    """Has keys and low limits, no worker, and the model `toy`."""
    limits = {"max_json_bytes": 100_000, "max_upload_bytes": 200_000, "max_queued_jobs": 2, "max_terms": 3}
    folder = tmp_path_factory.mktemp("keyed") / "data"
    keys = {"api_keys": "first-secret, second-secret", "predict_keys": "scoring-secret"}
    with Service(folder, "--no-worker", max_rows=1000, **keys, **limits) as service:
        export = api.get(f"/models/{api.train(**TOY, model='toy')['ref']}/export?format=json")
        assert service.api.post("/models/import", content=export.content).status_code == 201
        yield service


@pytest.fixture(params=["sqlite", "postgresql"])
def backend(request, tmp_path):
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else None
    with closing(open_backend(Settings(data_dir=tmp_path, database_url=url, storage_url=None))) as opened:
        yield opened
