"""What the tables share, and the little SQL that differs between SQLite and PostgreSQL."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta

from pydantic_core import to_json
from sqlalchemy import (
    JSON,
    BindParameter,
    ColumnElement,
    Connection,
    DateTime,
    Dialect,
    MetaData,
    Text,
    TypeDecorator,
    any_,
    bindparam,
    cast,
    func,
    select,
)

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)


class UtcTime(TypeDecorator[datetime]):
    """Stored in UTC with no zone, so that both databases compare alike whatever their settings."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


def microseconds(time: datetime) -> int:
    """Times that SQL has to calculate with are integers, as the two databases share no date arithmetic."""
    return (time - EPOCH) // MICROSECOND


def moment(count: int) -> datetime:
    """The inverse of `microseconds`, held within the years that a `datetime` has."""
    first, last = (microseconds(limit.replace(tzinfo=UTC)) for limit in (datetime.min, datetime.max))
    return EPOCH + min(max(count, first), last) * MICROSECOND


def is_sqlite(connection: Connection) -> bool:
    return connection.dialect.name == "sqlite"


def among(connection: Connection, column: ColumnElement[str], values: Collection[str]) -> ColumnElement[bool]:
    """IN, for any number of values: they are one parameter, and both databases limit parameters."""
    return in_json(is_sqlite(connection), column, bindparam(None, as_json(values), Text))


def as_json(values: Collection[str]) -> str:
    return to_json(list(values)).decode()


def in_json(in_sqlite: bool, column: ColumnElement[str], array: BindParameter[str]) -> ColumnElement[bool]:
    if in_sqlite:
        return column.in_(select(func.json_each(array).table_valued("value")))
    return column == any_(
        func.array(select(func.json_array_elements_text(cast(array, JSON))).scalar_subquery())
    )
