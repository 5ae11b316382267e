"""Chooses a context from kubeconfig files by kubectl's rules, and refuses what kubectl refuses.

The library lets the last `current-context` win, cannot read an empty or a UTF-16 file, and takes any text,
even "false", to turn verification off. So it is given only the chosen context, once that is checked.
"""

import os
from collections import Counter
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any, Literal, NoReturn
from urllib.parse import urlsplit

import msgspec
import yaml
from kubernetes.client import Configuration
from kubernetes.config import ConfigException, load_incluster_config
from msgspec import Struct, field

from conductor.model.errors import Invalid
from conductor.model.records import replace
from conductor.model.text import one_line, quoted

_LARGEST_FILE = 16 * 2**20
_BASE64_FIELDS = {"certificate-authority-data", "client-certificate-data", "client-key-data"}


class _Section(Struct, frozen=True, rename="kebab"):
    def __repr__(self) -> str:
        return f"{type(self).__name__}(...)"  # The fields may hold secrets.


class NamedExtension(_Section, frozen=True):
    name: str = ""
    extension: Any = None


class ClusterInfo(_Section, frozen=True):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: bytes = b""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: tuple[NamedExtension, ...] = ()


class ExecEnvVar(_Section, frozen=True):
    name: str
    value: str = ""


class ExecConfig(_Section, frozen=True, rename="camel"):
    command: str = ""
    api_version: str = ""
    args: tuple[str, ...] = ()
    env: tuple[ExecEnvVar, ...] = ()
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["", "Never", "IfAvailable", "Always"] = ""


class AuthProvider(_Section, frozen=True):
    name: str = ""
    config: dict[str, str] = {}


class AuthInfo(_Section, frozen=True):
    client_certificate: str = ""
    client_certificate_data: bytes = b""
    client_key: str = ""
    client_key_data: bytes = b""
    token: str = ""
    token_file: str = field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    exec: ExecConfig | None = None
    auth_provider: AuthProvider | None = None
    as_user: str = field(default="", name="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = {}


class KubeContext(_Section, frozen=True):
    """A context, with the cluster and the user that it names."""

    name: str
    cluster_name: str
    cluster: ClusterInfo
    user: AuthInfo


class _Names(_Section, frozen=True):
    cluster: str = ""
    user: str = ""


class _Entry(_Section, frozen=True):
    """An item of `clusters`, `users` or `contexts`. Only the part that belongs to its list is filled in."""

    name: str = ""
    cluster: ClusterInfo = ClusterInfo()
    user: AuthInfo = AuthInfo()
    context: _Names = _Names()


class _File(_Section, frozen=True):
    api_version: Literal["", "v1"] = field(default="", name="apiVersion")
    kind: Literal["", "Config"] = ""
    current_context: str = ""
    clusters: tuple[_Entry, ...] = ()
    users: tuple[_Entry, ...] = ()
    contexts: tuple[_Entry, ...] = ()


def load_context(paths: str, context_name: str | None) -> KubeContext:
    """Returns the named context, or else the current one, from a list of files such as KUBECONFIG holds.

    The first file to set `current-context`, or to define a name, wins. Missing files are skipped.
    """
    files = dict(_read_files(paths))
    if not files:
        raise Invalid("it does not exist")
    if all(file == _File() for file in files.values()):
        raise Invalid("it is empty, with no current-context, cluster or user")
    name = context_name or next((file.current_context for file in files.values() if file.current_context), "")
    if not name:
        raise Invalid("it has no current-context, and [kubernetes] context is not set")

    names = _find(files, "contexts", name)[1].context
    directory, entry = _find(files, "clusters", names.cluster)
    authority = _join(directory, entry.cluster.certificate_authority)
    cluster = replace(entry.cluster, certificate_authority=authority)
    _check_cluster(cluster)
    secure = urlsplit(cluster.server).scheme == "https"
    user = _user(files, names.user, required=secure and bool(names.user))
    _check_user(user)
    if not secure:
        # kubectl never sends credentials over plain HTTP, but it does impersonate.
        cluster = ClusterInfo(server=cluster.server, proxy_url=cluster.proxy_url)
        user = AuthInfo(
            as_user=user.as_user,
            as_uid=user.as_uid,
            as_groups=user.as_groups,
            as_user_extra=user.as_user_extra,
        )
    return KubeContext(name, names.cluster, cluster, user)


def in_cluster_context() -> KubeContext:
    """Returns the context that Kubernetes gives to a pod, with its present token."""
    found = Configuration()
    try:
        load_incluster_config(found, try_refresh_token=False)
    except (ConfigException, OSError, UnicodeError) as error:
        needs = "a token, a CA, KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT"
        raise Invalid(f"{str(error).rstrip('.')} (a pod has {needs})") from None
    cluster = ClusterInfo(server=found.host, certificate_authority=found.ssl_ca_cert or "")
    return KubeContext("", "", cluster, AuthInfo(token=found.api_key["BearerToken"].partition(" ")[2]))


def inline_files(context: KubeContext) -> KubeContext:
    """Returns the context with the present content of each file that it names in the matching data field."""
    cluster, user = context.cluster, context.user
    if path := cluster.certificate_authority:
        cluster = replace(cluster, certificate_authority_data=_read(path, "certificate-authority"))
    if path := user.client_certificate:
        user = replace(user, client_certificate_data=_read(path, "client-certificate"))
    if user.client_certificate_data and (path := user.client_key):
        user = replace(user, client_key_data=_read(path, "client-key"))
    if path := user.token_file:
        token = _read(path, "tokenFile").decode("utf-8-sig", "replace").strip()
        if not token:
            raise Invalid(f"tokenFile {path} is empty")
        user = replace(user, token=token)
    return replace(context, cluster=cluster, user=user)


class _Loader(yaml.CSafeLoader):
    """Reads YAML and JSON as Go does: a null field is absent, a date is text, and base64 may be wrapped."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        mapping = super().construct_mapping(node, deep)
        for key in _BASE64_FIELDS & mapping.keys():
            if isinstance(mapping[key], str):
                mapping[key] = "".join(mapping[key].splitlines())
        return {key: value for key, value in mapping.items() if value is not None}

    def refuse_tag(self, node: yaml.Node) -> NoReturn:
        # PyYAML would quote the tag, which may be a password that begins with "!".
        raise ValueError(f"the value on line {node.start_mark.line + 1} needs quotes")


_Loader.add_multi_constructor("!", lambda loader, _, node: loader.refuse_tag(node))
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def _read_files(paths: str) -> Iterator[tuple[Path, _File]]:
    for name in filter(None, paths.split(os.pathsep)):
        path = Path(os.path.expanduser(name)).absolute()  # noqa: PTH111 (pathlib raises if there is no home)
        try:
            yield path, _parse(path, _read(path, "the file"))
        except Invalid as error:
            if not isinstance(error.__cause__, FileNotFoundError):
                raise


def _parse(path: Path, content: bytes) -> _File:
    try:
        # kubectl reads only the first document of a file.
        document = next(yaml.load_all(content, _Loader), None)
        file = msgspec.convert({} if document is None else document, _File)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise Invalid(f"{path} is malformed: {one_line(str(error))}") from None
    for section in ("clusters", "users", "contexts"):
        for name, count in Counter(entry.name for entry in getattr(file, section)).items():
            if count > 1:
                raise Invalid(f"{path} has the name {quoted(name)} twice in {section}")
    return file


def _read(path: Path | str, what: str) -> bytes:
    try:
        with Path(path).open("rb") as file:
            content = file.read(_LARGEST_FILE + 1)
    except (OSError, ValueError) as error:
        raise Invalid(f"cannot read {what}: {one_line(str(error))}") from error
    if len(content) > _LARGEST_FILE:
        raise Invalid(f"{what} {path} is larger than {_LARGEST_FILE // 2**20} MiB")
    return content


def _find(files: dict[Path, _File], section: str, name: str) -> tuple[Path, _Entry]:
    """Returns the first entry of that name, and the directory that its paths are relative to."""
    for path, file in files.items():
        for entry in getattr(file, section):
            if entry.name == name:
                return path.parent, entry
    raise Invalid(f"there is no {quoted(name)} in {section}")


def _user(files: dict[Path, _File], name: str, *, required: bool) -> AuthInfo:
    try:
        directory, entry = _find(files, "users", name)
    except Invalid:
        if required:
            raise
        return AuthInfo()
    paths = ("client_certificate", "client_key", "token_file")
    absolute: dict[str, Any] = {path: _join(directory, getattr(entry.user, path)) for path in paths}
    user = replace(entry.user, **absolute)
    if user.exec and os.sep in user.exec.command:  # A bare name is looked up in PATH.
        user = replace(user, exec=replace(user.exec, command=_join(directory, user.exec.command)))
    return user


def _join(directory: Path, path: str) -> str:
    """Joins as Go does, which removes ".." without following symbolic links."""
    return path if not path or Path(path).is_absolute() else os.path.normpath(directory / path)


def _check_cluster(cluster: ClusterInfo) -> None:
    if not _is_url(cluster.server, "https", "http"):
        raise Invalid("its cluster has no server URL that starts with https:// or http://")
    if any(character in cluster.server for character in "?#") or "@" in urlsplit(cluster.server).netloc:
        raise Invalid("server must be a URL without a user, a query or a fragment")
    if cluster.proxy_url and not _is_url(cluster.proxy_url, "http", "https", "socks5"):
        raise Invalid("proxy-url must be a URL that starts with http://, https:// or socks5://")
    _at_most_one(cluster, "certificate-authority", "certificate-authority-data", "insecure-skip-tls-verify")


def _is_url(text: str, *schemes: str) -> bool:
    try:
        url = urlsplit(text)
        return url.scheme in schemes and bool(url.hostname) and url.port != 0
    except ValueError:
        return False


def _check_user(user: AuthInfo) -> None:
    if (user.token or user.token_file) and (user.username or user.password):
        raise Invalid("token and username cannot be used together")
    _at_most_one(user, "exec", "auth-provider")
    _at_most_one(user, "client-certificate", "client-certificate-data")
    if user.client_certificate or user.client_certificate_data:
        _at_most_one(user, "client-key", "client-key-data")
        if not (user.client_key or user.client_key_data):
            raise Invalid("a client certificate needs client-key or client-key-data")
    if not user.as_user and (user.as_uid or user.as_groups or user.as_user_extra):
        raise Invalid("as-uid, as-groups and as-user-extra need a user name in 'as'")
    if user.auth_provider and user.auth_provider.name != "oidc":
        raise Invalid(
            f"auth-provider {quoted(user.auth_provider.name)} has been removed from Kubernetes; "
            "use the provider's exec plugin"
        )


def _at_most_one(section: _Section, *fields: str) -> None:
    given = [name for name in fields if getattr(section, name.replace("-", "_"))]
    if len(given) > 1:
        raise Invalid(f"{' and '.join(given)} cannot be used together")
