"""Times `leakledger import` on generated logs whose stacks are 12 frames deep."""

import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

Stack = list[int]
Writer = Callable[[int, list[Stack]], Iterator[str]]


def text(pid: int, stacks: list[Stack]) -> Iterator[str]:
    yield f"=={pid}== Memcheck, a memory error detector\n"
    for number, stack in enumerate(stacks):
        yield f"=={pid}== 16 bytes in 1 blocks are definitely lost in loss record {number} of {len(stacks)}\n"
        for f in stack:
            yield f"=={pid}==    by 0x{f + 0x400000:X}: solver::step_{f}(int, char const*) (step.cpp:{f})\n"
        yield f"=={pid}== \n"


def xml(pid: int, stacks: list[Stack]) -> Iterator[str]:
    yield f"<valgrindoutput>\n<protocoltool>memcheck</protocoltool>\n<pid>{pid}</pid>\n"
    for number, stack in enumerate(stacks):
        heading = f"16 bytes in 1 blocks are definitely lost in loss record {number} of {len(stacks)}"
        yield f"<error>\n<kind>Leak_DefinitelyLost</kind>\n<xwhat><text>{heading}</text></xwhat>\n<stack>\n"
        for f in stack:
            yield (
                f"  <frame>\n    <ip>0x{f + 0x400000:X}</ip>\n    <obj>/work/solver</obj>\n"
                f"    <fn>solver::step_{f}(int, char const*)</fn>\n"
                f"    <file>step.cpp</file>\n    <line>{f}</line>\n  </frame>\n"
            )
        yield "</stack>\n</error>\n"
    yield "</valgrindoutput>\n"


def stamped(pid: int, stacks: list[Stack]) -> Iterator[str]:
    for number, line in enumerate(text(pid, stacks)):
        yield f"2025-01-02T03:04:05.{number:07}Z {line}"


def lsan(pid: int, stacks: list[Stack]) -> Iterator[str]:
    yield f"=={pid}==ERROR: LeakSanitizer: detected memory leaks\n\n"
    for stack in stacks:
        yield "Direct leak of 16 byte(s) in 1 object(s) allocated from:\n"
        for depth, f in enumerate(stack):
            yield f"    #{depth} 0x{f + 0x400000:x} in solver::step_{f}(int, char const*) step.cpp:{f}\n"
        yield "\n"
    yield f"SUMMARY: LeakSanitizer: {16 * len(stacks)} byte(s) leaked in {len(stacks)} allocation(s).\n"


def compute(_: int, stacks: list[Stack]) -> Iterator[str]:
    yield "========= COMPUTE-SANITIZER\n"
    for stack in stacks:
        yield "========= Leaked 16 bytes at 0x7f0000000000\n"
        for f in stack:
            yield f"=========     Host Frame: solver::step_{f}(int) in step.cu:{f} [0x{f:x}] in solver\n"
        yield "========= \n"
    yield f"========= ERROR SUMMARY: {len(stacks)} errors\n"


def measure(writer: Writer, megabytes: int, distinct: int) -> None:
    generator = random.Random(0)
    stacks = [generator.sample(range(1, 5000), 12) for _ in range(distinct)]
    with tempfile.NamedTemporaryFile("w") as log:
        pid = 1000
        while log.tell() < megabytes * 1e6:
            log.writelines(writer(pid := pid + 1, stacks))
        log.flush()
        command = [Path(sys.executable).with_name("leakledger"), "import", "--no-upload", log.name]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        if status:
            sys.exit("the import failed")
        size, seconds = log.tell() / 1e6, usage.ru_utime + usage.ru_stime
    print(
        f"{writer.__name__:7} {size:4.0f} MB, {distinct:6,} stacks: "
        f"{size / seconds:4.1f} MB per CPU second, peak {usage.ru_maxrss // 1024} MiB"
    )


if __name__ == "__main__":
    measure(text, 100, 200)
    measure(xml, 100, 200)
    measure(stamped, 100, 200)
    measure(text, 20, 25_000)
    measure(lsan, 50, 200)
    measure(compute, 50, 200)
