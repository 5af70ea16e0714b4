"""The keys of a kubeconfig's context, cluster and user. Any other key gets a warning: kubectl ignores it."""

import base64
import logging
import os
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, model_validator
from pydantic.alias_generators import to_camel
from yarl import URL

from stowage.errors import StowageError


def warn_of_keys(keys: Iterable[object], section: str) -> None:
    for key in keys:
        logging.getLogger(__name__).warning("Warning: %r has no effect in a kubeconfig's %s", key, section)


def _beside_kubeconfig(path: str, info: ValidationInfo) -> str:
    return path and os.path.normpath(os.path.join(info.context or "", path))


def _command(command: str, info: ValidationInfo) -> str:
    return _beside_kubeconfig(command, info) if os.sep in command else command


def _header_text(text: str) -> str:
    if any(character < " " or character == "\x7f" for character in text):
        raise ValueError("it holds a line break or another control character")
    return text


def _base64(text: str) -> str:
    try:
        base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        raise ValueError("it is not base64") from None
    return text


def _server(text: str) -> str:
    url = URL(text)
    if url.scheme not in ("http", "https") or not url.host:
        raise ValueError("write it as https://HOST or https://HOST:PORT")
    if url.user or url.password or url.query_string or url.fragment:
        raise ValueError("it cannot hold a user, a password, a query or a fragment")
    return text.rstrip("/")


File = Annotated[str, AfterValidator(_beside_kubeconfig)]
Data = Annotated[str, AfterValidator(_base64)]
HeaderText = Annotated[str, AfterValidator(_header_text)]
Token = Annotated[str, AfterValidator(str.strip), AfterValidator(_header_text)]


class Section(BaseModel):
    model_config = ConfigDict(strict=True, defer_build=True, alias_generator=lambda name: name.replace("_", "-"))

    @classmethod
    def read(cls, value: Any, where: str, folder: str = "") -> Self:
        """Validate `value`, whose paths are relative to `folder`. An error shows no value, as it may be a secret."""
        try:
            return cls.model_validate(value, context=folder)
        except ValidationError as error:
            first = error.errors()[0]
            problems = {"missing": "this key is missing", "model_type": "it must be a mapping"}
            problem = problems.get(first["type"], first["msg"].removeprefix("Value error, "))
            raise StowageError(": ".join(filter(None, [where, ".".join(map(str, first["loc"])), problem]))) from None

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        warn_of_keys(value.keys() - {field.alias for field in cls.model_fields.values()}, cls.__name__.lower())
        return {key: each for key, each in value.items() if each is not None}

    def given(self) -> dict[str, Any]:
        """Return the keys that are not empty, as the file spells them."""
        return self.model_dump(by_alias=True, exclude_defaults=True)

    def _refuse_pairs(self, *pairs: tuple[str, str]) -> None:
        given = self.given()
        for one, other in pairs:
            if one in given and other in given:
                raise ValueError(f"{one} and {other} cannot both be set")


class Extension(Section):
    name: str
    extension: Any = None


class Context(Section):
    cluster: str
    user: str = ""
    namespace: str = ""
    extensions: list[Extension] = []


class Cluster(Section):
    server: Annotated[str, AfterValidator(_server)]
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: File = ""
    certificate_authority_data: Data = ""
    proxy_url: str = ""
    disable_compression: bool = False  # The client never asks for compression.
    extensions: list[Extension] = []

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._refuse_pairs(
            ("certificate-authority", "certificate-authority-data"),
            ("certificate-authority", "insecure-skip-tls-verify"),
            ("certificate-authority-data", "insecure-skip-tls-verify"),
        )
        return self


class Variable(Section):
    name: Annotated[str, Field(min_length=1)]
    value: str = ""


class Exec(Section):
    model_config = ConfigDict(alias_generator=to_camel)

    api_version: Annotated[str, Field(pattern=r"^client\.authentication\.k8s\.io/v1(alpha1|beta1)?$")]
    command: Annotated[str, Field(min_length=1), AfterValidator(_command)]
    args: list[str] = []
    env: list[Variable] = []
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["", "Never", "IfAvailable", "Always"] = ""


class AuthProvider(Section):
    name: str
    config: dict[str, str] = {}


class User(Section):
    client_certificate: File = ""
    client_certificate_data: Data = ""
    client_key: File = ""
    client_key_data: Data = ""
    token: Token = ""
    token_file: File = Field("", alias="tokenFile")
    username: str = ""
    password: str = ""
    auth_provider: AuthProvider | None = None
    exec: Exec | None = None
    as_user: HeaderText = Field("", alias="as")
    as_uid: HeaderText = ""
    as_groups: list[HeaderText] = []
    as_user_extra: dict[str, list[HeaderText]] = {}
    extensions: list[Extension] = []

    @property
    def has_certificate(self) -> bool:
        return bool(self.client_certificate or self.client_certificate_data)

    @property
    def plugin(self) -> Exec | None:
        """Return the plugin to run, if any. As in kubectl, credentials that the user has itself come first."""
        return None if self.token or self.token_file or self.username or self.has_certificate else self.exec

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._refuse_pairs(
            ("client-certificate", "client-certificate-data"),
            ("client-key", "client-key-data"),
            ("token", "username"),
            ("tokenFile", "username"),
            ("auth-provider", "username"),
            ("auth-provider", "exec"),
        )
        if self.has_certificate != bool(self.client_key or self.client_key_data):
            raise ValueError("client-certificate and client-key, or their -data forms, must be set together")
        given = self.given()
        needs = {"as-uid": "as", "as-groups": "as", "as-user-extra": "as", "password": "username"}
        for key, needed in needs.items():
            if key in given and needed not in given:
                raise ValueError(f"{key} needs {needed}")
        if self.auth_provider and self.auth_provider.name != "oidc":
            raise ValueError(f"auth-provider {self.auth_provider.name!r} is not supported; use an exec plugin")
        return self


class Document(Section):
    """One file. Only the entries that are chosen get checked, so another cluster's entry does no harm."""

    api_version: Literal["", "v1"] = Field("", alias="apiVersion")
    kind: Literal["", "Config"] = ""
    current_context: str = ""
    contexts: list[dict[str, Any]] = []
    clusters: list[dict[str, Any]] = []
    users: list[dict[str, Any]] = []
    preferences: dict[str, Any] = {}
    extensions: list[Extension] = []
