name: no-progressions
description: |
  List as many different whole numbers from 1 to 100 as you can, with spaces between them, so that
  none lies halfway between two others. The score is how many you list.
solution: solution.txt
reference_score: 27
scorer:
  python: evaluator.py
