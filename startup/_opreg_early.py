"""Lets a plugin that is named with `pytest -p` import ttnn under `--opreg`.

pytest imports those plugins before it loads opreg's, so `opreg.pth` imports this as Python starts. It stands outside
the package to load nothing else, and acts only when pytest itself leads to an `import ttnn` or `import tracy`.

PYTEST_DONT_REWRITE: without this word, pytest warns that a plugin's module was imported before it could rewrite it.
"""

import sys


class _Finder:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> object:
        if name not in ("ttnn", "tracy") or "--opreg" not in (arguments := _arguments_of_pytest()):
            return None
        from importlib.util import find_spec

        from opreg import install, options

        sys.meta_path.remove(_Finder)  # type: ignore[arg-type]
        install()
        options.choose_machine(arguments)
        return find_spec(name)


def _arguments_of_pytest() -> list[str]:
    """All of them, `addopts` too, if pytest is importing its `-p` plugins at this moment."""
    frame = sys._getframe()
    while frame.f_back is not None and frame.f_code.co_name != "consider_preparse":
        frame = frame.f_back
    return [] if frame.f_back is None else list(frame.f_locals.get("args", ()))


sys.meta_path.insert(0, _Finder)  # type: ignore[arg-type]
