"""All route tables, and the error format of each API."""

import api.native.routes
import api.sysinv.routes
from api import bodies, metrics
from api.pages import rendering
from api.sysinv import faults

ROUTES = [*api.native.routes.ROUTES, *api.sysinv.routes.ROUTES, *metrics.ROUTES]

# The first prefix that matches the request's path decides the format.
ERROR_FORMATS = {
    api.sysinv.routes.PREFIX + api.sysinv.routes.BULK_ADD: faults.send_to_uploader,
    api.sysinv.routes.PREFIX: faults.send,
    rendering.PREFIX: rendering.send_error,
    "": bodies.send_problem,
}
