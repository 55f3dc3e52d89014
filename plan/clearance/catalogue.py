"""Every rule, for `clearance rules` and its docs page."""

import importlib
import pkgutil

import clearance
from clearance.findings import RULES, Category, Rule


def all_rules() -> list[Rule]:
    """By category, then id. A rule is declared where it is used, so every module has to be imported."""
    for module in pkgutil.walk_packages(clearance.__path__, "clearance."):
        importlib.import_module(module.name)
    return sorted(RULES.values(), key=lambda rule: (list(Category).index(rule.category), rule.id))
