"""Scores one solution: reads a JSON request from stdin, and writes a report to descriptor 3."""

# The guard matters: multiprocessing's "spawn" runs this file again in each worker.
if __name__ == "__main__":
    import sys

    from sandbox_harness import bundle

    bundle.install()
    from sandbox_harness.scoring import main

    if sys.argv[1:]:
        from sandbox_harness.preload import preload

        preload(sys.argv[1])
    main()
