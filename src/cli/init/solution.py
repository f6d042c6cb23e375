def place(count: int) -> list[tuple[float, float]]:
    """Along the diagonal: valid, and easy to beat."""
    return [(index / (count - 1), index / (count - 1)) for index in range(count)]
