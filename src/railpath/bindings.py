"""Implementations that the package root injects into the data types.

`Scene.draw`, `Camera.load`, `Camera.save` and `Camera.measure` are public shorthands for functions of higher layers.
The types look those functions up here by method name, so they import nothing above themselves.
"""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

IMPLEMENTATIONS: dict[str, str] = {}
"""Method name → "module:function". `railpath/__init__.py` fills it."""


def get_implementation(method_name: str) -> Callable[..., Any]:
    """Returns the function that is bound to `method_name`, importing its module on first use."""
    return resolve_name(IMPLEMENTATIONS[method_name])
