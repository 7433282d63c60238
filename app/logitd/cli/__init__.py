"""The `logitd` command. Heavy imports wait inside each command, so that `--help` and the client are quick."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from logitd.platform.settings import Settings

app = typer.Typer(
    help="Train and serve logistic regression.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

DataDir = Annotated[
    Path | None, typer.Option(help="Where records and files are kept.", show_default="logitd-data")
]


@app.command()
def serve(
    host: Annotated[str | None, typer.Option(show_default="127.0.0.1")] = None,
    port: Annotated[int | None, typer.Option(show_default="8000")] = None,
    data_dir: DataDir = None,
    api_processes: Annotated[
        int | None, typer.Option(help="Processes that answer requests.", show_default="1")
    ] = None,
    no_worker: Annotated[
        bool | None, typer.Option("--no-worker", help="Leave training to `logitd worker`.")
    ] = None,
    no_auth: Annotated[bool | None, typer.Option("--no-auth", help="Serve any host with no keys.")] = None,
) -> None:
    """Run the API and one training worker. Each option is also a LOGITD_* variable."""
    settings = _settings(locals())
    from logitd import server

    server.serve(settings)


@app.command()
def worker(data_dir: DataDir = None) -> None:
    """Run a training worker by itself."""
    settings = _settings(locals())
    from logitd import server

    server.work(settings)


def _settings(options: dict[str, Any]) -> Settings:
    from pydantic import ValidationError

    from logitd.platform.settings import Settings

    try:
        return Settings(**{name: value for name, value in options.items() if value is not None})
    except ValidationError as error:
        lines = [f"LOGITD_{str(fault['loc'][0]).upper()}: {fault['msg']}" for fault in error.errors()]
        raise SystemExit("\n".join(lines)) from None


def main() -> None:
    from logitd.cli import client_commands

    client_commands.attach(app)
    app(prog_name="logitd")
