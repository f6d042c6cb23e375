"""Counts the words of a generated text."""

import random

from wordcount import most_common

# Each run has a new text, so a solution gains nothing by storing its answer.
text = " ".join(f"w{random.randrange(1000)}" for _ in range(20_000))
print(most_common(text, 3))
