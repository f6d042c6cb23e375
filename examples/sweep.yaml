# A sweep that needs no account: three plain search programs, and the real Claude Code on a script that runs two of them.
#   sandbox sweep examples/sweep.yaml --out results && sandbox report results
tasks:
  # The references only anchor the common scale. They are no records.
  - {path: radar-codes, reference_score: 4}
  - {path: even-points, reference_score: 2}
agents:
  - {name: random-search, command: python3 /agent/search.py random}
  - {name: hill-climbing, command: python3 /agent/search.py climb}
  - {name: annealing, command: python3 /agent/search.py anneal}
  - {name: claude-code, script: scripts/search.json}
# Every agent finds this folder at /agent.
files: scripts
repeats: 3
timeout: 10m
