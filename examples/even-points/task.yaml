name: even-points
description: |
  Place points in the unit cube as evenly as possible, for quasi-Monte Carlo integration.

  Write `points(count, dimensions)`, which returns a float array of shape (count, dimensions) with
  every coordinate in [0, 1). It is called with (100, 2), (64, 3) and (32, 4).

  Unevenness is the star discrepancy, computed exactly: over all boxes with one corner at the origin,
  the largest gap between the box's volume and the share of the points inside it. Each case earns
  (the Halton set's discrepancy) / (yours), and the score is the mean of the three. The seed is the
  Halton set, which scores 1; higher is better.

  The cases run in that order, and those not reached earn 0. Scoring stops if the score so far is
  below 0.3 after the first case or below 0.6 after the second.

  numpy is installed. The three calls together have 60 seconds and must give the same points every
  time. You may search for as long as you like beforehand and return what you found.
solution: solution.py
scorer:
  python: evaluator.py
  cascade: [0.3, 0.6]
  timeout: 60s
environment:
  image: python:3.11-slim
  pip: [numpy]
agent:
  turns: 50
