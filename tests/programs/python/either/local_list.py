"""Everything is freed as main returns, long before exit."""

from arrays import FIXED, SIZE, steps, zeros


def main():
    outputs = []
    x = zeros(SIZE)
    for _ in steps(500, 0.006):
        outputs.append(x + 1)  # leak outputs[...] in main()
        if FIXED:
            del outputs[:-5]


main()
