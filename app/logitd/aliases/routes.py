from typing import Annotated

from fastapi import APIRouter, Path, Query

from logitd.aliases import service
from logitd.aliases.schemas import Alias, Move, PastMove, Rollback
from logitd.http.paging import Page, PagingDep
from logitd.registry.refs import NAME_PATTERN
from logitd.services import ServicesDep

router = APIRouter(prefix="/models/{name}/aliases", tags=["Aliases"])

NamePath = Annotated[str, Path(pattern=NAME_PATTERN, examples=["titanic"])]
AliasPath = Annotated[str, Path(pattern=NAME_PATTERN, examples=["production"])]


@router.get("")
def list_aliases(services: ServicesDep, name: NamePath, paging: PagingDep) -> Page[Alias]:
    with services.database.connect() as connection:
        return service.list_aliases(connection, name, paging)


@router.put("/{alias}")
def move_alias(services: ServicesDep, name: NamePath, alias: AliasPath, move: Move) -> Alias:
    """Refused with 409, unless forced, if the version would read callers' rows differently."""
    return service.move(services, name, alias, move)


@router.post("/{alias}/rollback")
def roll_back_alias(
    services: ServicesDep, name: NamePath, alias: AliasPath, rollback: Rollback | None = None
) -> Alias:
    """Undo the alias's last move."""
    return service.roll_back(services, name, alias, rollback or Rollback())


@router.delete("/{alias}", status_code=204)
def delete_alias(
    services: ServicesDep,
    name: NamePath,
    alias: AliasPath,
    force: Annotated[bool, Query(description="Even if that moves callers to another version.")] = False,
) -> None:
    """Deleting `production` is refused with 409, unless forced, if it would release the newest version."""
    service.delete(services, name, alias, force)


@router.get("/{alias}/history")
def list_alias_moves(
    services: ServicesDep, name: NamePath, alias: AliasPath, paging: PagingDep
) -> Page[PastMove]:
    """Every move, newest first, also of an alias that has been deleted."""
    with services.database.connect() as connection:
        return service.history(connection, name, alias, paging)
