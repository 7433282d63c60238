"""The metrics that each API process counts for itself."""

from functools import lru_cache

from prometheus_client import Counter, Histogram

_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
_METHODS = ("GET", "HEAD", "POST", "PUT", "DELETE")

ROWS_SCORED = Counter("logitd_rows_scored", "Rows that were given a score.")
_REQUEST_SECONDS = Histogram(
    "logitd_request_duration_seconds",
    "Time to answer a request.",
    ["method", "route", "status"],
    buckets=_BUCKETS,
)


@lru_cache(maxsize=1024)
def request_timer(method: str, route: str, status: int) -> Histogram:
    return _REQUEST_SECONDS.labels(method if method in _METHODS else "other", route, status)
