"""`logitd alias`: releasing a version, and taking it back."""

from typing import Annotated, Any

import typer

from logitd.cli import options, terminal
from logitd.cli.connection import Connection, path_of, without_none

app = typer.Typer(help="List, move and roll back a model's aliases.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="The model's name, such as churn.")]
Alias = Annotated[str, typer.Argument(help="Such as production, which the plain name then means.")]
Note = Annotated[str | None, typer.Option(help="Why, for the history.")]
Expected = Annotated[int | None, typer.Option(help="Refuse unless the alias now points at this version.")]


@app.command("list")
def list_aliases(
    name: Name, as_json: options.AsJson = False, url: options.Url = options.LOCAL_URL, key: options.Key = None
) -> None:
    """Show a model's aliases and their latest moves."""
    with Connection(url, key) as service:
        aliases = list(service.items(path_of("models", name, "aliases")))
    if as_json:
        terminal.print_json(aliases)
    elif not aliases:
        terminal.note(f"{name} has no aliases. Make one with: logitd alias set {name} production VERSION")
    else:
        rows = [
            [
                "" if age else alias["alias"],
                *(
                    move["version"],
                    terminal.local_time(move["moved_at"]),
                    "yes" * move["forced"],
                    move["note"],
                ),
            ]
            for alias in aliases
            for age, move in enumerate(alias["history"])
        ]
        terminal.print_table(["Alias", "Version", "Moved", "Forced", "Note"], rows)


@app.command("set")
def set_alias(
    name: Name,
    alias: Alias,
    version: int,
    note: Note = None,
    expected_version: Expected = None,
    force: Annotated[bool, typer.Option("--force", help="Even if it reads rows differently.")] = False,
    url: options.Url = options.LOCAL_URL,
    key: options.Key = None,
) -> None:
    """Point an alias at a version."""
    move = without_none(
        {"version": version, "note": note, "expected_version": expected_version, "force": force}
    )
    with Connection(url, key) as service:
        _announce(service.json("PUT", path_of("models", name, "aliases", alias), json=move))


@app.command()
def rollback(
    name: Name,
    alias: Alias,
    note: Note = None,
    expected_version: Expected = None,
    url: options.Url = options.LOCAL_URL,
    key: options.Key = None,
) -> None:
    """Undo an alias's last move."""
    move = without_none({"note": note, "expected_version": expected_version})
    with Connection(url, key) as service:
        _announce(service.json("POST", path_of("models", name, "aliases", alias, "rollback"), json=move))


@app.command()
def delete(
    name: Name,
    alias: Alias,
    force: Annotated[
        bool, typer.Option("--force", help="Even if callers move to the newest version.")
    ] = False,
    url: options.Url = options.LOCAL_URL,
    key: options.Key = None,
) -> None:
    """Remove an alias. Its version stays."""
    with Connection(url, key) as service:
        service.json("DELETE", path_of("models", name, "aliases", alias), params={"force": force})
    terminal.say(f"Deleted {name}@{alias}.")


def _announce(alias: Any) -> None:
    terminal.say(f"{alias['name']}@{alias['alias']} is now {alias['name']}:{alias['version']}.")
