name: radar-codes
description: |
  Design binary radar codes that hardly correlate with shifted copies of themselves.

  Write `code(length)`, which returns a list of `length` ints, each 1 or -1. It is called with the
  lengths 103, 199 and 307. For a code s of length n:

      C(k)         = sum of s[i] * s[i + k] for i in 0 .. n-k-1
      energy       = sum of C(k)^2 for k in 1 .. n-1
      merit factor = n^2 / (2 * energy)

  The score is the mean merit factor of the three codes; higher is better. A random code has about
  1, and the optimum is not known at these lengths.

  Use the standard library only. The three calls together have 30 seconds and must give the same
  codes every time. You may search for as long as you like beforehand and return what you found.
solution: solution.py
scorer:
  python: evaluator.py
  timeout: 30s
environment:
  image: python:3.11-slim
agent:
  turns: 40
