"""The document that `--json` writes."""

import json
import re
from typing import TextIO

from leakledger_core.report import Report

# JSON lets these stand as they are, and a terminal acts on them: C1 controls, and overrides of direction.
_ACTIVE = re.compile(r"[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def write(report: Report, file: TextIO) -> None:
    document = report.model_dump_json(indent=2)
    file.write(_ACTIVE.sub(lambda match: json.dumps(match[0])[1:-1], document) + "\n")
