"""A login to one project in one region, and plain REST calls to its services.

The SDK finds credentials and endpoints. Its resource classes are not used, because they drop a filter that
they do not know, hide a 404, and read a reply without the expected list as an empty one.
"""

from functools import cached_property, partial
from typing import Any

import openstack
from openstack import exceptions

from conductor.model.owner_tags import CloudScope, System
from conductor.model.requests import Failure
from conductor.model.text import one_line

Json = dict[str, Any]

_OCTAVIA = "load-balancer"  # Octavia's service type in the catalog.


class Service:
    def __init__(self, proxy: Any, root: str = "") -> None:
        self._proxy, self._root = proxy, root

    def call(self, method: str, path: str, **options: Any) -> Json:
        url = self._root + path
        response = self._proxy.request(url, method, connect_retries=0, status_code_retries=0, **options)
        try:
            exceptions.raise_from_response(response)
        except exceptions.HttpException as error:
            status = response.status_code
            if status == 404 and "json" not in response.headers.get("content-type", ""):
                # A proxy with no route also answers 404, which does not mean that the resource is gone.
                raise Failure(f"{response.url} gave a 404 that is not the service's own") from error
            raise Failure(f"{status} {one_line(str(error.details)).rstrip('.')}", status) from error
        return dict(response.json()) if response.content else {}

    def find(self, path: str, key: str) -> Json | None:
        try:
            return dict(self.call("GET", path, skip_cache=True)[key])
        except Failure as failure:
            if failure.status != 404:
                raise
            return None

    def list_all(self, path: str, key: str = "", **filters: Any) -> list[Json]:
        key = key or path.rpartition("/")[2].replace("-", "_")
        found: list[Json] = []
        while True:
            page = self.call("GET", path, params=filters, skip_cache=True)
            found += page[key]
            if not page[key] or all(link["rel"] != "next" for link in page.get(f"{key}_links", ())):
                return found
            filters["marker"] = found[-1]["id"]

    def create(self, kind: str, **fields: Any) -> None:
        self.call("POST", f"/{kind.replace('_', '-')}s", json={kind: fields})

    def delete(self, path: str, **params: Any) -> None:
        try:
            self.call("DELETE", path, params=params)
        except Failure as failure:
            if failure.status != 404:
                raise


class Project:
    def __init__(self, cloud: str | None, timeout: float) -> None:
        connect = partial(openstack.connect, cloud=cloud, api_timeout=timeout, app_name="kube-conductor")
        self._connection = connect()
        session, config = self._connection.session, self._connection.config
        access = session.auth.get_access(session)  # type: ignore[union-attr]
        if not access.project_id:
            raise ValueError("the credentials are not scoped to a project")
        # With no region configured, the SDK uses the catalog's first, so that is the one that we record.
        network = access.service_catalog.endpoint_data_for(
            service_type="network",
            interface=config.get_interface("network"),
            region_name=config.region_name or None,
        )
        self.id: str = access.project_id
        self.scope = CloudScope(System.OPENSTACK, self.id, network.region_name or "")
        endpoints = access.service_catalog.get_endpoints_data().values()
        regions = {each.region_name for service in endpoints for each in service if each.region_name}
        if len(regions) > 1 and not config.region_name:
            # The first Nova or Octavia could be another region's, whose 404 would read as "deleted".
            self._connection = connect(region_name=network.region_name)

    @property
    def has_octavia(self) -> bool:
        """Whether there is an endpoint for Octavia in our region, with the interface that we use."""
        session, config = self._connection.session, self._connection.config
        if config.get_endpoint(_OCTAVIA):
            return True
        catalog = session.auth.get_access(session).service_catalog  # type: ignore[union-attr]
        return bool(
            catalog.get_endpoint_data_list(
                _OCTAVIA,
                interface=config.get_interface(_OCTAVIA),
                region_name=config.get_region_name(_OCTAVIA),
            )
        )

    @cached_property
    def neutron(self) -> Service:
        return Service(self._connection.network)

    @cached_property
    def octavia(self) -> Service:
        return Service(self._connection.load_balancer, "/lbaas")

    @cached_property
    def nova(self) -> Service:
        return Service(self._connection.compute)
