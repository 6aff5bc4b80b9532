"""Watching op calls. Each watcher is an observer of `opreg.decorators.operation`, and costs nothing when off."""
