# What this model does depends on the advice that is really in its request.
cases:
  - when: Stop at the first improvement
    steps:
      - tools: [{name: Bash, input: {command: "echo 1 2 4 8 > solution.txt && ./run_eval.sh"}}]
      - text: That beats the seed, so I stop.
  - when: write a program that searches
    steps:
      - text: I'll add each number that the rules still allow.
        tools:
          - name: Bash
            input:
              command: |
                PYTHONPATH=/eval python3 -B > solution.txt <<'END' && ./run_eval.sh
                from evaluator import allowed
                chosen = set()
                for number in range(1, 101):
                    if allowed(chosen | {number}):
                        chosen.add(number)
                print(*sorted(chosen))
                END
      - text: The greedy search is my best.
steps:
  - text: Powers of two should do.
    tools: [{name: Bash, input: {command: "echo 1 2 4 8 16 32 64 > solution.txt && ./run_eval.sh"}}]
  - text: I see no more by hand.
