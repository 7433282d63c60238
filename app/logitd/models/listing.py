"""Lists of names and of versions."""

import sqlalchemy as sa

from logitd.http.paging import Page, Paging
from logitd.models.schemas import ModelSummary, VersionSummary
from logitd.platform.database.tables import AnyRow, aliases, versions
from logitd.registry.refs import PRODUCTION
from logitd.registry.versions import require_name


def list_names(connection: sa.Connection, paging: Paging) -> Page[ModelSummary]:
    query = sa.select(
        versions.c.name,
        sa.func.max(versions.c.version).label("latest_version"),
        sa.func.count().label("versions"),
        sa.func.max(versions.c.created_at).label("updated_at"),
    ).group_by(versions.c.name)

    def summary(row: AnyRow) -> ModelSummary:
        named = _aliases(connection, row.name)
        ref = f"{row.name}:{named.get(PRODUCTION, row.latest_version)}"
        return ModelSummary(**row._asdict(), ref=ref, aliases=named)

    return paging.fetch(connection, query, versions.c.name, summary, descending=False)


def list_versions(connection: sa.Connection, name: str, paging: Paging) -> Page[VersionSummary]:
    require_name(connection, name)
    named = _aliases(connection, name)

    def summary(row: AnyRow) -> VersionSummary:
        held = [alias for alias, number in named.items() if number == row.version]
        identity = {"ref": f"{name}:{row.version}", "name": name, "version": row.version, "job": row.job_id}
        return VersionSummary(**identity, created_at=row.created_at, aliases=held, **row.summary)

    query = sa.select(*versions.c["version", "created_at", "job_id", "summary"]).filter_by(name=name)
    return paging.fetch(connection, query, versions.c.version, summary)


def _aliases(connection: sa.Connection, name: str) -> dict[str, int]:
    query = sa.select(aliases.c.alias, aliases.c.version).filter_by(name=name).order_by(aliases.c.alias)
    return {row.alias: row.version for row in connection.execute(query)}
