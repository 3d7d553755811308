from arrays import FIXED, SIZE, steps, zeros

history = []
x = zeros(SIZE)
for _ in steps():
    y = x * 2 + 1  # leak history.history[...]
    history.append(y.shape if FIXED else y)
