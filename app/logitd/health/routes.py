from fastapi import APIRouter

router = APIRouter()


@router.get("/health/ready")
async def ready() -> dict[str, str]:
    return {"status": "ok"}
