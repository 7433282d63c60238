"""`logitd serve`: the API, and unless told otherwise a worker that is restarted when it dies."""

import uvicorn

from logitd.api import create_app
from logitd.database.engine import create_engine
from logitd.database.migrate import migrate
from logitd.logs import configure_logs
from logitd.settings import Settings


def serve(settings: Settings) -> None:
    configure_logs(settings)
    migrate(create_engine(settings))
    uvicorn.run(
        create_app(settings), host=settings.host, port=settings.port, log_config=None, access_log=False
    )
