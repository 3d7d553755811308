"""What the dashboard is given by the command that starts it, since it cannot import the agent's side."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from jinja2 import BaseLoader, Environment

from leakledger_core.events import Batch
from leakledger_core.history import History
from leakledger_core.report import Report


@dataclass(frozen=True)
class Kit:
    environment: Callable[[BaseLoader], Environment]
    """Adds the dashboard's templates to those of the run's page, with their filters and charts."""
    assets: Mapping[str, str]
    """That page's styles and scripts, by file name."""
    export: Callable[[Report, str, History], str]
    """A report in one of the formats of `leakledger report`."""
    vendor_report: Callable[[Report, str], str]
    """Markdown on one fingerprint of a report."""
    import_logs: Callable[[Sequence[tuple[str, bytes]], Sequence[str]], list[Batch] | str]
    """From named logs and `KEY=VALUE` labels to the batches of their run, or to why they are refused."""
