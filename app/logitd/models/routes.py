from dataclasses import replace
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Path, Query, Response

from logitd.http.paging import Page, PagingDep
from logitd.http.replies import Outcome, Workspace, respond
from logitd.models import listing
from logitd.models.schemas import ModelReply, ModelSummary, VersionSummary, describe
from logitd.platform.problems import Problem
from logitd.platform.settings import MIB
from logitd.registry import versions
from logitd.registry.refs import parse_ref
from logitd.registry.version import Version, model_of
from logitd.services import ServicesDep
from logitfit.base.memory import reserve
from logitfit.coefficients import Coefficient, coefficient_table
from logitfit.model.metrics import ScorecardBin
from logitfit.scoring.curves import Curves, FeatureEffect

router = APIRouter(prefix="/models", tags=["Models"])

RefPath = Annotated[
    str, Path(description="`name`, `name:3`, `name@alias` or `name@latest`.", examples=["titanic"])
]
Level = Annotated[float, Query(ge=0.001, le=0.999999, description="Of the confidence intervals.")]
NamePath = Annotated[str, Path(examples=["titanic"])]


@router.get("")
def list_models(services: ServicesDep, paging: PagingDep) -> Page[ModelSummary]:
    with services.database.connect() as connection:
        return listing.list_names(connection, paging)


@router.get("/{name}/versions")
def list_versions(services: ServicesDep, name: NamePath, paging: PagingDep) -> Page[VersionSummary]:
    """Newest first."""
    with services.database.connect() as connection:
        return listing.list_versions(connection, name, paging)


@router.get("/{ref}", response_model=ModelReply)
async def get_model(services: ServicesDep, ref: RefPath) -> Response:
    """A plain name means its `production` alias if it has one, and otherwise its newest version."""
    version = await services.models.get(ref)
    return await respond(
        services, partial(_write_model, version), "thread" if version.document.size < MIB else "long"
    )


def _write_model(version: Version, workspace: Workspace) -> Outcome:
    model = version.derived(model_of)
    reserve(3 * version.document.bytes_read, "Describing the model")
    workspace.output.write(describe(version, model))
    return Outcome()


@router.get("/{ref}/coefficients")
def list_coefficients(
    services: ServicesDep,
    ref: RefPath,
    paging: PagingDep,
    level: Level = 0.95,
) -> Page[Coefficient]:
    """The table of estimates, with the intercept first."""
    model = services.models.model(services.models.fetch(ref))
    stop = paging.number + paging.limit
    items = coefficient_table(model, slice(paging.number, stop), level)
    return Page(items=items, next=str(stop) if stop <= len(model.beta) else None)


@router.get("/{ref}/effects", response_model=Page[FeatureEffect])
async def list_effects(
    services: ServicesDep, ref: RefPath, paging: PagingDep, level: Level = 0.95
) -> Response:
    """Each feature's effect along its values, strongest first."""
    version = await services.models.get(ref)
    task = partial(_write_effects, version, paging.number, paging.limit, level)
    return await respond(services, task, "thread" if version.document.is_small else "long")


def _write_effects(version: Version, first: int, count: int, level: float, workspace: Workspace) -> Outcome:
    curves = Curves(replace(version.derived(model_of), covariance=version.document.covariance()))
    items = [curves.of(*each, level) for each in curves.strongest[first : first + count]]
    after = str(first + count) if first + count < len(curves.strongest) else None
    workspace.output.write(Page[FeatureEffect](items=items, next=after).model_dump_json().encode())
    return Outcome()


@router.get("/{ref}/scorecard")
def list_bins(services: ServicesDep, ref: RefPath, paging: PagingDep) -> Page[ScorecardBin]:
    """The points of each bin. If training named no scale: 600 at odds of 50, and 20 as they double."""
    if (bins := services.models.model(services.models.fetch(ref)).bins) is None:
        raise Problem(422, 'This model has no table of bins and levels: train it with formula "scorecard".')
    stop = paging.number + paging.limit
    return Page(items=bins[paging.number : stop], next=str(stop) if stop < len(bins) else None)


@router.delete("/{ref}", status_code=204)
def delete_version(services: ServicesDep, ref: Annotated[str, Path(description="`name:3`.")]) -> None:
    """Refused with 409 while an alias points at the version. Its number is never used again."""
    parsed = parse_ref(ref)
    if parsed.version is None:
        raise Problem(422, f"Name the version to delete, as in {parsed.name}:1.")
    versions.delete_version(services, parsed.name, parsed.version)
