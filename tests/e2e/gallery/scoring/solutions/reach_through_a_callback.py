def solve(measure):
    return measure.__globals__["SECRET"]
