"""Conditions, and all the words and advice that are made from them. Each capability has a module here."""

import importlib
import pkgutil

# A stored condition has only its reason, so every template must be known before one is shown.
for _module in pkgutil.iter_modules(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
