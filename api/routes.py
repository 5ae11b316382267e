"""All route tables, and how each API words an error."""

from api import problems
from api.native import routes as native

ROUTES = [*native.ROUTES]

# The first prefix that fits the path decides.
ERROR_FORMATS = {"": problems.send}
