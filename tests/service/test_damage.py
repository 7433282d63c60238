"""Stored files that rot or vanish, and a disk that fills."""

import os
import shutil
import subprocess
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from logitd.platform.checksums import append_checksum, content_of, is_intact
from tests.support.examples import SLOPE, TOY, TOY_CSV, slow
from tests.support.service import Process, Service, ok, refused
from tests.support.stacks import Stack

LONG_CSV = TOY_CSV + TOY_CSV.partition("\n")[2] * 2000


def zero_a_block(file):
    """Its size and times stay, as with a fault in the disk."""
    status = file.stat()
    with file.open("r+b") as stream:
        stream.seek(status.st_size // 2)
        stream.write(bytes(4096))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


@given(start=st.integers(0, 1015), length=st.integers(1, 600), cut=st.booleans())
def test_any_zeroed_or_lost_bytes_are_noticed(tmp_path_factory, start, length, cut):
    file, content = tmp_path_factory.getbasetemp() / "checked", bytes(range(1, 251)) * 4
    file.write_bytes(content)
    append_checksum(file)
    assert is_intact(file) and content_of(file).to_pybytes() == content
    whole = file.read_bytes()
    file.write_bytes(
        whole[:start] if cut else (whole[:start] + bytes(length) + whole[start + length :])[:1016]
    )
    assert not is_intact(file)


@pytest.mark.parametrize(("harm", "word"), [(zero_a_block, "damaged"), (os.unlink, "missing")])
def test_a_damaged_or_missing_data_set_is_named(service, api, harm, word):
    dataset = api.upload(LONG_CSV)["id"]
    model = api.train(dataset=dataset, target="y")["ref"]
    harm(service.data_dir / f"files/datasets/{dataset}.arrow")
    for path, request in [
        ("/train", {"target": "y"}),
        ("/predict", {"model": model}),
        (f"/models/{model}/evaluate", {}),
    ]:
        refused(api.post(path, json={"dataset": dataset, **request}), dataset, word, status=410)
    ok(api.delete(f"/datasets/{dataset}"), 204)


def test_a_job_whose_rows_were_damaged_while_it_waited_fails(tmp_path):
    with Service(tmp_path / "data", "--no-worker") as service:
        api = service.api
        jobs = [api.submit(**slow(1)), api.submit(dataset=api.upload(LONG_CSV)["id"], target="y")]
        for file in service.data_dir.glob("files/*/*.arrow"):
            zero_a_block(file)
        with Process(service.data_dir, "worker"):
            assert all("is damaged" in api.finish(job)["error"]["detail"] for job in jobs)


def test_a_damaged_local_copy_is_fetched_again(tmp_path, postgres, object_store):
    with Stack(tmp_path, postgres, object_store) as stack:
        service, _ = stack.add_api(), stack.add_worker()
        dataset = service.wait_until_ready().api.upload(LONG_CSV)["id"]
        service.api.train(dataset=dataset, target="y")
        copies = list(tmp_path.glob("*/copies/datasets/*"))
        assert len(copies) == 2
        for copy in copies:
            zero_a_block(copy)
        assert service.api.train(dataset=dataset, target="y")["beta"] == pytest.approx([SLOPE])


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=96m", "tmpfs", disk], capture_output=True
    ).returncode:
        pytest.skip("cannot mount a small disk")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk):
    with suppress(OSError), (disk / "ballast").open("ab", buffering=0) as file:
        while True:
            file.write(bytes(4096))


def test_a_full_disk_serves_and_can_be_freed_through_the_api(small_disk, tmp_path):
    towns = [f"t{row % 700}" for row in range(7000)]
    large = {"data": {"town": towns, "y": (np.arange(7000) // 700 % 2).tolist()}, "target": "y"}
    service = Service(small_disk / "data")
    service.log_file = tmp_path / "log"
    with service:
        api = service.api
        api.train(**TOY, model="toy")
        api.train(**large, model="large")
        dataset = api.upload(TOY_CSV + "1,1\n" * 400_000)["id"]
        assert service.terminate() == 0
        fill(small_disk)
        service.start()
        fill(small_disk)
        assert api.predict("toy", X=[[1]])["probabilities"] == pytest.approx([0.75])
        assert api.predict("large", data=[{"town": "t1"}], interval=0.9)["ci_low"][0] < 0.5
        ok(api.post("/predict?model=toy", content="x0\n1\n", headers={"Content-Type": "text/csv"}))
        assert api.get("/models/toy/report").is_success
        refused(api.post("/datasets", content=LONG_CSV), "disk is full", status=507)
        for path in (f"/datasets/{dataset}", "/models/large:1"):
            fill(small_disk)
            ok(api.delete(path), 204)
            assert shutil.disk_usage(small_disk).free > 2**21
        assert api.train(dataset=api.upload(LONG_CSV)["id"], target="y")["beta"] == pytest.approx([SLOPE])
