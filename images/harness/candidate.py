"""Runs a solution's code for a sealed scoring.

It reads a JSON request from stdin, and writes `ready` to descriptor 3 once it listens.
"""

# The guard matters: multiprocessing's "spawn" runs this file again in each worker.
if __name__ == "__main__":
    import sys

    from sandbox_harness import bundle

    bundle.install()
    from sandbox_harness.sealed.server import main

    if sys.argv[1:]:
        from sandbox_harness.preload import preload

        preload(sys.argv[1])
    main()
