description: Write a large number.
solution: seed.txt
reference_score: 11
scorer: {python: evaluator.py}
environment: {image: "sandbox-base:local"}
