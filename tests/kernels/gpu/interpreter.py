"""Cuts the time that tests spend in Triton's interpreter."""

from functools import cache

from triton.runtime import interpreter


@cache
def rewire_language_once():
    """The interpreter rewires all of triton.language at every call of every function. Once a module is enough."""
    rewire, seen = interpreter._patch_lang, set()

    def rewire_once(function):
        if function.__module__ not in seen:
            seen.add(function.__module__)
            rewire(function)
        return interpreter._LangPatchScope()  # with nothing to undo

    interpreter._patch_lang = rewire_once
