# Does sharing help? Four search programs that build on the team's best, against the best of the same four working apart.
#   sandbox sweep examples/team.yaml --out teams && sandbox leaderboard teams
tasks:
  - {path: radar-codes, reference_score: 4, environment: {mounts: ["../scripts:/scripts"]}}
  - {path: even-points, reference_score: 2, environment: {mounts: ["../scripts:/scripts"]}}
agents:
  - {name: together, team: 4, command: python3 /scripts/search.py anneal 8 together}
  - {name: apart, team: 4, command: python3 /scripts/search.py anneal 8}
grant: [mounts]
repeats: 5
timeout: 10m
