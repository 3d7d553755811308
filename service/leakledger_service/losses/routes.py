from typing import Annotated

from fastapi import APIRouter, Query

from leakledger_service.database import CurrentDatabase
from leakledger_service.losses import store
from leakledger_service.losses.schemas import Losses, LossFilter

router = APIRouter(tags=["losses"])


@router.get("/losses")
def list_losses(database: CurrentDatabase, chosen: Annotated[LossFilter, Query()]) -> Losses:
    """Unfreed memory by library and space, summing once the current report of each matching run."""
    with database.reading() as connection:
        return store.summed(connection, chosen)
