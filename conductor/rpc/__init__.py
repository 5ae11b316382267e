"""The conductor over oslo.messaging. Other services import `conductor.rpc.client`."""
