"""The op library: a package per family. Each package's `__all__` is what it adds to `ttnn`."""
