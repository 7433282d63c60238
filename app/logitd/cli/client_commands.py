"""The commands that talk to a running service."""

import typer

from logitd.cli import aliases, models, predict, train

_PANEL = "Talking to a running service"


def attach(app: typer.Typer) -> None:
    commands = (train.train, predict.predict, models.models, models.show, models.report, models.export)
    for command in commands:
        app.command(rich_help_panel=_PANEL)(command)
    app.command("import", rich_help_panel=_PANEL)(models.import_model)
    app.add_typer(aliases.app, name="alias", rich_help_panel=_PANEL)
