"""Starts a Python child of the evaluator under the seal. Its argument is the launch's file."""

if __name__ == "__main__":
    import os
    import sys

    # Under -I or -P, Python has not put this folder on the path.
    folder = os.path.dirname(os.path.abspath(__file__))
    has_script_folder = sys.path[0] == folder
    sys.path[:has_script_folder] = [folder]
    from sandbox_harness import bundle

    bundle.install()
    from sandbox_harness.children.sealed_python import main

    main(has_script_folder)
