"""The table of losses by run and library, and its sums."""

from typing import Any

from sqlalchemy import Connection, RowMapping, delete, func, insert, or_, select

from leakledger_core.report import LibraryRow, Report
from leakledger_core.state import worst_first
from leakledger_core.terms import KINDS, MAX_COUNT, Kind
from leakledger_service.losses.schemas import Losses, LossFilter, LossRow
from leakledger_service.losses.tables import UNITS, losses
from leakledger_service.runs.tables import runs

# SQLite's SUM fails beyond 64 bits, so the high and low halves of a column are summed apart.
_HALF = 2**32


def replace(connection: Connection, report: Report) -> None:
    connection.execute(delete(losses).where(losses.c.run_id == report.run.id))
    if report.libraries:
        connection.execute(insert(losses), [_to_row(report.run.id, row) for row in report.libraries])


def summed(connection: Connection, chosen: LossFilter) -> Losses:
    kinds = [kind for kind in KINDS if kind in chosen.kind or not chosen.kind]
    columns = [losses.c[f"{kind}_{unit}"] for kind in kinds for unit in UNITS]
    query = select(
        losses.c.library,
        losses.c.space,
        func.count().label("runs"),
        *(func.sum(column // _HALF).label(f"{column.name}_high") for column in columns),
        *(func.sum(column % _HALF).label(f"{column.name}_low") for column in columns),
    ).group_by(losses.c.library, losses.c.space)
    if chosen.kind:
        query = query.where(or_(*(column > 0 for column in columns)))
    if chosen.space:
        query = query.where(losses.c.space.in_(set(chosen.space)))
    if conditions := chosen.conditions():
        query = query.join(runs).where(*conditions)
    rows = [_from_sums(sums, kinds) for sums in connection.execute(query).mappings()]
    return Losses(items=tuple(sorted(rows, key=worst_first)))


def _to_row(run_id: str, row: LibraryRow) -> dict[str, Any]:
    amounts = {f"{k}_{unit}": min(getattr(row.of(k), unit), MAX_COUNT) for k in KINDS for unit in UNITS}
    return {"run_id": run_id, "library": row.library, "space": row.space, **amounts}


def _from_sums(sums: RowMapping, kinds: list[Kind]) -> LossRow:
    def whole(column: str) -> int:
        return int(sums[f"{column}_high"]) * _HALF + int(sums[f"{column}_low"])

    amounts: dict[str, Any] = {kind: {unit: whole(f"{kind}_{unit}") for unit in UNITS} for kind in kinds}
    return LossRow(library=sums["library"], space=sums["space"], runs=sums["runs"], **amounts)
