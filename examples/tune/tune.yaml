# A tuning that needs no account: the real Claude Code does the tasks and the real Codex edits its skill, each on a script.
#   sandbox tune examples/tune/tune.yaml --out tuned && sandbox report tuned
train: [../sidon-set]
held_out: [../no-progressions]
skill: skill.md
rounds: 2

agent: claude-code
script: target.yaml
turns: 10

optimizer_agent: codex
optimizer_script: optimizer.yaml
