"""What a million live OpenCL buffers cost: the workload's memory, and the time from its end to the report.

Usage: python benchmarks/live_blocks.py [ROUNDS]
"""

import statistics
import sys
import time

from harness import audited, blocks, build, figures, in_turns, scratch, show, spread

COUNTS = (100_000, 1_000_000)
PERCENTS_LOST = (0, 50, 100)


def main() -> None:
    with scratch() as folder:
        program = build(folder, "many_blocks", "-lOpenCL")

        def measure(case: tuple[int, int]) -> tuple[float, float]:
            count, percent = case
            printed, report = audited(program, count, percent)
            seconds = time.monotonic() - printed["returned"]
            # A stale pointer can hide a few.
            if not 0 <= count * percent // 100 - blocks(report, "definite", "indirect") <= 10:
                sys.exit(f"wrong verdicts: {report['totals']}")
            return printed["resident"] - figures(program, count, percent)["resident"], seconds

        cases = [(1, 0), *((count, percent) for count in COUNTS for percent in PERCENTS_LOST)]
        results = in_turns(int(sys.argv[1]) if sys.argv[1:] else 3, cases, measure)
    fixed = statistics.median(added for added, _ in results.pop((1, 0)))
    rows = [
        [
            f"{count:,}",
            f"{percent}%",
            spread(((added - fixed) / count for added, _ in runs), 0),
            spread(seconds for _, seconds in runs),
        ]
        for (count, percent), runs in results.items()
    ]
    show(["Live blocks", "Lost", "Bytes a block, over bare", "Report, s"], rows)
    print(f"With one block, the audit adds {fixed / 2**20:.1f} MiB, which the table leaves out.")


if __name__ == "__main__":
    main()
