name: sidon-set
description: |
  List as many different whole numbers from 1 to 100 as you can, with spaces between them, so that
  no two pairs of them have the same difference. The score is how many you list.
solution: solution.txt
reference_score: 12
scorer:
  python: evaluator.py
