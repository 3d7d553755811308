"""`leakledger run`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from leakledger.commands import options
from leakledger.run.plan import DEFAULT_CHECKPOINT_SECONDS, DEFAULT_SCAN_BUDGET, Plan

if TYPE_CHECKING:
    from leakledger_core.suppressions import Suppressions

Command = Annotated[list[str], typer.Argument(metavar="-- CMD...", help="The command and its arguments.")]
Valgrind = Annotated[
    bool, typer.Option("--valgrind", help="Run it under memcheck too, and add host losses and errors.")
]
ScanBudget = Annotated[
    float,
    typer.Option(
        metavar="SECONDS", min=0.001, max=86400, help="The longest that one scan may delay a process."
    ),
]
CheckpointEvery = Annotated[
    float,
    typer.Option(metavar="SECONDS", min=0.1, help="How often the state of running processes is posted."),
]


class Detail(StrEnum):
    checkpoints = "checkpoints"
    all = "all"


Events = Annotated[Detail, typer.Option(help="'all' also posts every single allocation and free.")]


def run(
    command: Command,
    valgrind: Valgrind = False,
    json: options.JsonFile = None,
    fail_on: options.FailOn = None,
    fail_on_vendors: options.FailOnVendors = False,
    no_upload: options.NoUpload = False,
    label: options.Labels = None,
    suppressions: options.SuppressionFiles = None,
    scan_budget: ScanBudget = DEFAULT_SCAN_BUDGET,
    checkpoint_every: CheckpointEvery = DEFAULT_CHECKPOINT_SECONDS,
    events: Events = Detail.checkpoints,
) -> None:
    """Audit a command and its descendants. The report goes to stderr; all else stays the command's."""
    from leakledger.run import supervisor

    supervisor.run(
        Plan(
            command=command,
            valgrind=valgrind,
            json=json,
            fail_on=fail_on.value if fail_on else None,
            fail_on_vendors=fail_on_vendors,
            upload=not no_upload,
            all_events=events == Detail.all,
            labels=options.parse_labels(label),
            suppressions=_load(suppressions),
            scan_budget=scan_budget,
            checkpoint_seconds=checkpoint_every,
        )
    )


def _load(paths: list[Path] | None) -> "Suppressions | None":
    """Before the command starts, so that a mistake costs no run. Without any, nothing is imported."""
    if not paths:
        return None
    from leakledger import site_rules

    return site_rules.load_suppressions(paths)
