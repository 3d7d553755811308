from arrays import FIXED, SIZE, steps, zeros

callbacks = []


def register():
    state = zeros(SIZE)  # leak closures.callbacks[...]
    callbacks.append(lambda: state.shape)


for _ in steps():
    register()
    if FIXED:
        callbacks.pop()()
