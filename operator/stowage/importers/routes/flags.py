"""Checks the flags for routes, and says which form they ask for."""

from typing import Literal

from stowage.api.names import is_dns_label
from stowage.errors import StowageError
from stowage.importers.options import RouteOptions

Form = Literal["ingress", "gateway", "traefik", "none"]
FORMS_OF_FLAG = {"gateway": ("gateway",), "ingress-class": ("ingress", "traefik"), "issuer": ("ingress", "gateway")}


def choose_form(options: RouteOptions, cluster_has_traefik: bool = False) -> Form:
    """Resolve `auto`. A flag that only one form has a use for chooses that form."""
    if options.form and options.form != "auto":
        return options.form
    if options.gateway is not None:
        return "gateway"
    return "traefik" if cluster_has_traefik and options.ingress_class is None and options.issuer is None else "ingress"


def check_options(options: RouteOptions) -> None:
    form = choose_form(options)
    values = {"gateway": options.gateway, "ingress-class": options.ingress_class, "issuer": options.issuer}
    for flag, forms in FORMS_OF_FLAG.items():
        if values[flag] is not None and form not in forms:
            raise StowageError(f"--{flag} is for --routes {' or '.join(forms)}, not for --routes {form}")
    if form == "gateway" and options.gateway is None:
        raise StowageError("--routes gateway needs --gateway NAMESPACE/NAME")
    if options.gateway is not None:
        namespace, _, name = options.gateway.partition("/")
        if not (is_dns_label(namespace) and is_dns_name(name)):
            raise StowageError(f"--gateway takes NAMESPACE/NAME, not {options.gateway!r}")
    if options.domain is not None and not is_dns_name(plain_domain(options.domain)):
        raise StowageError(f"--route-domain takes a domain such as example.com, not {options.domain!r}")
    for flag, value in (("--ingress-class", options.ingress_class), ("--issuer", options.issuer)):
        if value is not None and not is_dns_name(value):
            raise StowageError(f"{flag} takes the name of a Kubernetes object, not {value!r}")
    for name in options.public_entry_points:
        if name.split() != [name] or "," in name:
            raise StowageError(f"--public-entrypoint takes one name, not {name!r}; repeat the flag for several")


def plain_domain(domain: str) -> str:
    return domain.lower().removeprefix(".").removesuffix(".")


def is_dns_name(text: str) -> bool:
    return len(text) <= 253 and all(map(is_dns_label, text.split(".")))
