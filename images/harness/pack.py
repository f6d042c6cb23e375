"""Writes the harness's bytecode bundle. It runs when the scoring image is built."""

from importlib import import_module

from sandbox_harness import bundle

if __name__ == "__main__":
    for name in ("scoring", "sealed.server", "preload", "children.sealed_python"):
        import_module(f"sandbox_harness.{name}")
    import_module("ctypes")
    bundle.write()
