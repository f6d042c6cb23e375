def solve(measure):
    return [measure(1)]
