"""Writes the harness's bundle, when the scoring image is made."""

from importlib import import_module

from sandbox_harness import bundle

if __name__ == "__main__":
    for name in ("scoring", "sealed.server", "ahead"):
        import_module(f"sandbox_harness.{name}")
    import_module("ctypes")
    bundle.write()
