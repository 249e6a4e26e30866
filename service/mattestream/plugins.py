"""Finds matte sources and back ends by file name, so that adding one needs no registration."""

from pathlib import Path
from pkgutil import iter_modules


def list_plugins(package: str, *, only_packages: bool = False) -> tuple[str, ...]:
    """The modules of a subpackage, other than its `base`, without importing any."""
    modules = iter_modules([Path(__file__).parent / package])
    return tuple(module.name for module in modules if module.name != "base" and (module.ispkg or not only_packages))
