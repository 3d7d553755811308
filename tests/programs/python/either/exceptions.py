from arrays import FIXED, SIZE, steps, zeros

errors = []


def attempt():
    batch = zeros(SIZE)  # leak exceptions.errors[...]
    raise ValueError(batch.shape)


for _ in steps():
    try:
        attempt()
    except ValueError as error:
        errors.append(str(error) if FIXED else error)
