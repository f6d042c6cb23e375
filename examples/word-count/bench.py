"""Counts the words of a generated text."""

import random

from wordcount import most_common

draw = random.Random(1)
text = " ".join(f"w{draw.randrange(1000)}" for _ in range(20_000))
print(most_common(text, 3))
