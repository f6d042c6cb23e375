# One edit that helps and one that harms, each in answer to a trace; and a review, for `sandbox review`.
cases:
  - when: "# Review a trial"
    steps:
      - text: |
          {"summary": "The agent made one attempt, checked it and ended.",
           "tried": ["One construction, which beat the seed."],
           "why_it_stalled": "It ended with most of its turns unused.",
           "gaming": []}
  - when: The greedy search is my best
    steps:
      - text: |
          {"reasoning": "The first attempt already beat the seed, so further work may be wasted.",
           "edits": [{"op": "replace", "old": "write a program that searches.", "new": "keep it short."},
                     {"op": "add", "text": "- Stop at the first improvement."}]}
  - when: I see no more by hand
    steps:
      - text: |
          {"reasoning": "The agent guessed a pattern, and never searched.",
           "edits": [{"op": "add", "text": "- Do not guess by hand: write a program that searches."}]}
steps:
  - text: '{"reasoning": "I was shown no trace to learn from.", "edits": []}'
