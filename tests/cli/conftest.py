import pytest
import typer
from typer.testing import CliRunner

from logitd.cli import client_commands

COLOURS = "id,colour,y\n" + "".join(
    f"row{index},{colour},{y}\n"
    for index, (colour, y) in enumerate(
        zip(["blue"] * 4 + ["red"] * 4, [1, 0, 0, 0, 1, 1, 1, 0], strict=True)
    )
)


@pytest.fixture(scope="session")
def logitd(service):
    """Runs a client command against the shared service, and checks its exit status."""
    app = typer.Typer()
    client_commands.attach(app)

    def run(*arguments, status=0, **variables):
        env = {"LOGITD_URL": service.url, "LOGITD_KEY": None, **variables}
        done = CliRunner().invoke(app, list(map(str, arguments)), env=env, catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done

    return run


@pytest.fixture(scope="session")
def colours(tmp_path_factory):
    """One in four blue rows is positive, and three in four red ones."""
    file = tmp_path_factory.mktemp("cli") / "colours.csv"
    file.write_text(COLOURS)
    return file


@pytest.fixture(scope="session")
def trained(logitd, colours):
    return logitd("train", colours, "--target", "y", "--model", "cli", "--exclude", "id")
