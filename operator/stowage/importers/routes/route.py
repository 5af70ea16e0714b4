"""A router with all that it refers to looked up, ready to be written in any form."""

from dataclasses import dataclass, field
from functools import cached_property

from stowage.api import names
from stowage.api.names import Json
from stowage.importers.findings import Code, Finding, Place
from stowage.importers.naming import MAX_NAME, digest, legal_name
from stowage.importers.routes.overlap import Alternative, alternatives, exact_hosts
from stowage.importers.routes.reading import fabio
from stowage.importers.routes.reading.config import NO_SERVICE, Router, Service
from stowage.importers.routes.rules import Rule
from stowage.importers.routes.sources import Backend, RoutedService


@dataclass(frozen=True)
class Middleware:
    """One type of middleware with its settings. Without a type it is only a name, which the files do not define."""

    name: str
    place: Place
    type: str = ""
    settings: Json = field(default_factory=dict)
    origin: str = ""  # The service whose labels define it.

    def __str__(self) -> str:
        if not self.type:
            return f"the middleware {self.name.removesuffix('@fabio')}"
        return f"its {self.type}" if "." in self.name else f"the {self.type} middleware {self.name}"


@dataclass(eq=False)
class Route:
    owner: RoutedService
    router: Router
    rule: Rule | None = None
    priority: int = 0
    middlewares: list[Middleware] = field(default_factory=list)  # In order, with chains spread out.
    service: Service | None = None
    backend: Backend | None = None  # Missing if another provider defines the service, or if it only redirects.
    public_entry_points: list[str] = field(default_factory=list)
    other_entry_points: list[str] = field(default_factory=list)  # These may be internal.
    schemes: frozenset[str] = frozenset()  # http and https, as far as TLS and the entry points tell.
    has_secure_twin: bool = False  # Its workload has a router that may be for HTTPS, published or not.
    problem: Finding | None = None  # Why no form can publish it.
    copy: int = 0  # Tells apart routers of one name, in services of one name.

    def __str__(self) -> str:
        name = self.router.name
        if name.endswith(fabio.SUFFIX):
            return f"the route {fabio.PREFIX}{name.replace(fabio.SUFFIX, '')}"
        return f"the router {name}" if name and "." not in name else f"the route of {self.owner.name}"

    @property
    def protocol(self) -> str:
        return self.router.protocol

    @property
    def tls(self) -> Json | None:
        return self.router.values.get("tls")

    @property
    def tls_options(self) -> str | None:
        """Name the TLS options, which may ask for a client certificate. Those named `default` hold for all routes."""
        options = self.router.get("tls", "options")
        return options if options and options.partition("@")[0] != "default" else None

    @property
    def tls_domains(self) -> list[str]:
        domains = self.router.get("tls", "domains") or ()
        return [name.lower() for each in domains for name in (each.get("main"), *each.get("sans", ())) if name]

    @property
    def has_no_service(self) -> bool:
        return bool((self.router.get("service") or "").lower() == NO_SERVICE)

    @property
    def redirect(self) -> Middleware | None:
        """The middleware that sends plain requests to HTTPS."""
        redirects = (each for each in self.middlewares if each.type == "redirectScheme")
        return next((each for each in redirects if each.settings.get("scheme") == "https"), None)

    @property
    def only_redirects(self) -> bool:
        """Whether no request gets past the redirect. A lone router may get TLS from an entry point it does not name."""
        is_plain = self.schemes == {"http"} and (self.has_secure_twin or bool(self.public_entry_points))
        return bool(self.redirect) and (is_plain or self.has_no_service)

    @property
    def workload(self) -> tuple[str | None, str, str]:
        return self.owner.namespace, self.owner.workload_kind, self.owner.workload

    @property
    def may_be_internal(self) -> bool:
        return bool(self.other_entry_points) and not self.public_entry_points

    @cached_property
    def alternatives(self) -> list[Alternative] | None:
        """The ways in which the rule can match. None means that they are unknown."""
        return alternatives(self.rule) if self.rule else None

    @cached_property
    def hosts(self) -> frozenset[str] | None:
        """The only hosts that it can match, if they are known."""
        return exact_hosts(self.alternatives) if self.alternatives else None

    @property
    def name(self) -> str:
        return self.name_for(self.router.name, "router")

    def name_for(self, name: str, *purpose: str) -> str:
        """Name an object of the route's workload. The digest keeps `a-b` and `c` apart from `a` and `b-c`."""
        owner, word = self.owner, name.partition(".")[0]
        words = [owner.workload, *([word] if word and legal_name(word) != owner.workload else [])]
        identity = (owner.workload_kind, owner.workload, owner.name, self.protocol, name, *purpose, str(self.copy))
        return f"{legal_name('-'.join(words))[: MAX_NAME - 11].rstrip('-')}-{digest(chr(0).join(identity))}"

    def manifest(self, api_version: str, kind: str, name: str, annotations: Json | None = None, **body: Json) -> Json:
        metadata: Json = {"name": name, **({"namespace": self.owner.namespace} if self.owner.namespace else {})}
        metadata["labels"] = {names.WORKLOAD_LABEL: self.owner.workload, names.KIND_LABEL: self.owner.workload_kind}
        metadata |= {"annotations": annotations} if annotations else {}
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}

    def reject(self, place: Place, what: str, fix: str, code: Code = Code.ROUTE) -> None:
        self.problem = self.problem or Finding(code, place, what, fix)
