description: |
  Find a short round trip. `tour(points)` returns the indices of the points in the order of the trip.
  The score is its length, averaged over the instances. Lower is better, and a solution may be random.
solution: solution.py
reference_score: 4
scorer:
  python: evaluator.py
  private: [private]
  direction: minimize
  repeats: 3
  timeout: 30s
