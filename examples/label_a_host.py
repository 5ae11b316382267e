"""Another service labels a host through the conductor.

export TRANSPORT_URL='rabbit://USER:PASSWORD@broker.example.com:5671/?ssl=true'
python examples/label_a_host.py worker-0
"""

import os
import sys

from conductor.rpc.client import ConductorError, NotFound, connect

host = sys.argv[1]
context = {"user_name": "gpu-operator"}  # or an oslo.context RequestContext

try:
    with connect(os.environ["TRANSPORT_URL"]) as conductor:
        try:
            conductor.get_host(context, host)
        except NotFound:
            conductor.adopt_hosts(context, [host])

        # A call returns once the label is in the inventory and, within `wait` seconds, on the Node.
        receipt = conductor.assign_labels(context, host, {"example.com/gpu": "a100"}, overwrite=True, wait=30)
        print(f"{host}: {receipt.reached} at revision {receipt.outcome.revision}")

        # A cast returns once the broker has it. One sender's casts are applied in order.
        conductor.assign_labels(context, host, {"example.com/driver": "ready"}, overwrite=True, cast=True)
except ConductorError as error:
    sys.exit(f"{type(error).__name__}: {error}")
