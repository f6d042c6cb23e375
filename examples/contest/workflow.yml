# Copy this to .github/workflows/contest.yml in a private repository that holds tasks/ and entries/.
# The boards hold the entrants' source, so publish only site/.
name: contest

on:
  push:
    branches: [main]
    paths: ["entries/**", "tasks/**"]
  # Starting the workflow by hand closes the contest.
  workflow_dispatch:

# One run at a time adds to the board.
concurrency: contest

permissions:
  contents: write

jobs:
  score:
    # A machine of your own, with Docker and sandbox, scores every entry under the same conditions.
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v4
        with:
          ref: main

      - name: Score the new entries on the public data
        if: github.event_name == 'push'
        # The exit code 1 means that some file was invalid or misnamed, and the others were scored.
        run: sandbox score tasks --entries entries --public --require-sealed --out board || [ $? -eq 1 ]

      - name: Write the entrants' copies and the public ranking
        run: |
          rm -rf site
          for task in tasks/*/; do sandbox pack "$task" --out "site/$task"; done
          sandbox leaderboard board --format markdown > site/public.md
          sandbox report board --out site/public.html

      - name: Close the contest
        if: github.event_name == 'workflow_dispatch'
        run: |
          sandbox close board --task tasks --out final
          sandbox leaderboard final --format markdown > site/final.md
          sandbox report final --out site/final.html

      - name: Keep the boards
        # What was scored before a failure is kept too, or it would get a second draw.
        if: always()
        run: |
          git config user.name contest
          git config user.email contest@example.org
          for board in board final; do [ ! -d $board ] || git add --force $board; done
          git diff --cached --quiet || git commit --quiet --message "Record the scores"
          git pull --quiet --rebase origin main
          git push --quiet origin HEAD:main

      - uses: actions/upload-artifact@v4
        with:
          name: site
          path: site
