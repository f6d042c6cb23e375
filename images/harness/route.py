"""Stands in for `python3` under a shell scorer, and starts that Python as an evaluator would.

Its arguments are the file of the scoring's request, and the command line.
"""

if __name__ == "__main__":
    import os
    import sys

    # It runs under -I, since the scorer may have put the solution on PYTHONPATH.
    sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))
    from sandbox_harness import bundle

    bundle.install()
    from sandbox_harness.installation import Installation
    from sandbox_harness.request import Request

    with open(sys.argv[1], "rb") as file:
        Installation(Request(file.read())).watch.note_load()
    os.execvp(sys.argv[2], sys.argv[2:])
