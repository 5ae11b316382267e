"""All route tables, and how each API words an error."""

from api import metrics, problems
from api.native import routes as native
from api.pages import rendering
from api.sysinv import faults
from api.sysinv import routes as sysinv

ROUTES = [*native.ROUTES, *sysinv.ROUTES, *metrics.ROUTES]

# The first prefix that fits the path decides.
ERROR_FORMATS = {
    sysinv.PREFIX + sysinv.BULK_ADD: faults.send_to_uploader,
    sysinv.PREFIX: faults.send,
    rendering.PREFIX: rendering.send_error,
    "": problems.send,
}
