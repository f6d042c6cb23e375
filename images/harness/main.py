"""Scores one solution: reads a JSON request from stdin, and writes a report to descriptor 3."""

if __name__ == "__main__":
    import sys

    from sandbox_harness import bundle

    bundle.install()
    from sandbox_harness.scoring import main

    if sys.argv[1:]:
        from sandbox_harness.preload import preload

        preload(sys.argv[1])
    main()
elif __name__ == "__mp_main__":
    # multiprocessing's "spawn" runs this file again in each of the evaluator's workers.
    import os
    import sys

    sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))
    from sandbox_harness.scoring import init_spawned_worker

    init_spawned_worker()
