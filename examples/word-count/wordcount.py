"""Counts the words of a text."""

from __future__ import annotations


def most_common(text: str, count: int) -> list[tuple[str, int]]:
    """Returns the `count` most frequent words, in lower case. Ties are in alphabetical order."""
    words = text.lower().split()
    totals = [(word, words.count(word)) for word in set(words)]
    return sorted(totals, key=lambda total: (-total[1], total[0]))[:count]
