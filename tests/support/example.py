"""The answer that the programs in examples/ must give, on every driver."""

from pathlib import Path

from support.programs import line_with

MIB = 1 << 20


def check_example(audited, source):
    assert (audited.status, audited.stdout, audited.gaps) == (0, "batch 1: 1\nbatch 2: 2\nbatch 3: 3\n", [])
    found = [
        (f["kind"], f["space"], f["blocks"], f["bytes"], f["library"], f["responsible"], *_place(f))
        for f in audited.findings()
    ]
    assert found == [
        (
            "definite",
            "device",
            3,
            3 * MIB,
            "application",
            "application",
            source.name,
            line_with(source, "/* definite */"),
        ),
        (
            "reachable",
            "device",
            1,
            MIB,
            "application",
            "application",
            source.name,
            line_with(source, "/* reachable */"),
        ),
    ]


def _place(finding):
    return Path(finding["stack"][0]["file"]).name, finding["stack"][0]["line"]
