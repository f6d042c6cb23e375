from pathlib import Path


def evaluate(path):
    return {"combined_score": float(Path(path).read_text())}
