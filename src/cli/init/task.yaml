# yaml-language-server: $schema=task.schema.json
description: |
  Place 12 points in the unit square so that the closest two are as far apart as possible.
  `place(count)` returns the points as (x, y) pairs. The score is that least distance.

# The agent starts from this file.
solution: solution.py

scorer:
  python: evaluator.py
  timeout: 1m

environment:
  image: python:3.11-slim
  # pip: [numpy]

agent:
  turns: 20
