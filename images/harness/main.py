"""Scores one solution: a JSON request on stdin, a JSON report on descriptor 3."""

# The guard matters: multiprocessing's "spawn" runs this file again in each worker.
if __name__ == "__main__":
    from sandbox_harness.scoring import main

    main()
