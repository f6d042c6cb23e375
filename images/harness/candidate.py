"""Runs a solution's code for a sealed scoring: a JSON request on stdin, `ready` on descriptor 3."""

# The guard matters: multiprocessing's "spawn" runs this file again in each worker.
if __name__ == "__main__":
    import sys

    from sandbox_harness import bundle

    bundle.use()
    from sandbox_harness.sealed.server import main

    if sys.argv[1:]:
        from sandbox_harness.ahead import prepare

        prepare(sys.argv[1])
    main()
