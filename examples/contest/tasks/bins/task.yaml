description: |
  Pack items into as few bins as you can. `pack(sizes, capacity)` returns the number of each item's bin.
  The score is the share of the used bins' capacity that is filled, averaged over the instances.
solution: solution.py
reference_score: 1
scorer:
  python: evaluator.py
  private: [private]
  timeout: 30s
