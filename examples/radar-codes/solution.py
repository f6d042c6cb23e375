import random


def code(length: int) -> list[int]:
    rng = random.Random(length)
    return [rng.choice((1, -1)) for _ in range(length)]
