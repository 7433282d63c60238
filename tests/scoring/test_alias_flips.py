import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa

from tests.scoring.test_predict import PARQUET, STREAM, encode, send_file, table_of
from tests.support.service import Api, ok, wait_until

NAME, XS, YS = "scoring-flips", [[0]] * 4 + [[1]] * 4, [1, 0, 0, 0, 1, 1, 1, 0]
LONG_FILE = encode(pa.table({"x0": np.ones(70_000)}), PARQUET)
AT_ONE = {f"{NAME}:1": 0.75, f"{NAME}:2": 0.25}


def one_row(api):
    reply = api.predict(NAME, X=[[1]])
    return reply["model"], reply["probabilities"]


def many_batches(api):
    reply = send_file(api, LONG_FILE, PARQUET, STREAM, model=NAME)
    return reply.headers["Logitd-Model"], table_of(reply)["probability"]


def protocol(api):
    request = {"inputs": [{"name": "X", "shape": [3, 1], "datatype": "FP64", "data": [1] * 3}]}
    reply = ok(api.post(f"/v2/models/{NAME}@production/infer", json=request))
    return f"{NAME}:{reply['model_version']}", reply["outputs"][1]["data"][1::2]


def test_an_alias_flipped_100_times_under_load_mixes_no_versions(service, api):
    def release(version):
        assert api.put(f"/models/{NAME}/aliases/production", json={"version": version}).is_success

    def keep_scoring(score):
        with Api(service.url) as client:
            while not stop.is_set():
                ref, probabilities = score(client)
                assert np.abs(np.array(probabilities) - AT_ONE[ref]).max() < 1e-6
                latest[score] = ref

    for labels in (YS, YS[::-1]):
        api.train(model=NAME, X=XS, y=labels)
    release(1)
    stop, latest, scorers = threading.Event(), {}, (one_row, many_batches, protocol)
    with ThreadPoolExecutor(len(scorers)) as pool:
        load = [pool.submit(keep_scoring, score) for score in scorers]
        try:
            for flip in range(100):
                ref = f"{NAME}:{2 - flip % 2}"
                release(2 - flip % 2)
                assert one_row(api)[0] == ref
                # Now and then, let every kind of request catch up, which shows that the load is real.
                if flip % 25 == 0:
                    wait_until(
                        lambda ref=ref: [*latest.values()] == [ref] * 3 or any(each.done() for each in load)
                    )
        finally:
            stop.set()
        for each in load:
            each.result()
