"""One JSON object a line on stderr, or plain text on a terminal. Never a row's values or a key."""

import logging
import sys
import threading
import traceback

import structlog
from structlog.typing import EventDict, Processor

from logitd.platform.settings import Settings


def _describe_exception(_: object, __: str, event: EventDict) -> EventDict:
    """Keep an exception's type and stack. Its message is left out, since it may quote a row."""
    error = event.pop("exc_info", None)
    if error is True:
        error = sys.exception()
    elif isinstance(error, tuple):
        error = error[1]
    if isinstance(error, BaseException):
        event["error"] = f"{type(error).__module__}.{type(error).__name__}"
        if isinstance(error, OSError) and error.errno:
            event["errno"] = error.errno
        frames = traceback.extract_tb(error.__traceback__)[-12:]
        event["stack"] = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
    return event


def configure_logs(settings: Settings) -> None:
    level = logging.getLevelNamesMapping()[settings.log_level.upper()]
    steps: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        _describe_exception,
        structlog.dev.ConsoleRenderer(repr_native_str=True)
        if sys.stderr.isatty()
        else structlog.processors.JSONRenderer(),
    ]
    # Through `logging`, which survives a full disk or a closed pipe.
    structlog.configure(
        [structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        structlog.make_filtering_bound_logger(level),
        logger_factory=lambda: logging.getLogger("logitd"),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler()
    clean = structlog.stdlib.ProcessorFormatter.remove_processors_meta
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processors=[clean, *steps]))
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING), force=True)
    logging.getLogger("logitd").setLevel(level)
    # DBOS prints by itself unless it finds a handler.
    logging.getLogger("dbos").handlers = [handler]
    logging.getLogger("dbos").propagate = False
    logging.getLogger("dbos").setLevel(logging.WARNING)
    logging.captureWarnings(True)
    threading.excepthook = lambda end: structlog.get_logger().error("a thread failed", exc_info=end.exc_value)
