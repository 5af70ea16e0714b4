"""Tells jobs and stacks, also broken or templated ones, from the other files of a repository."""

import re
from pathlib import Path
from typing import Any, Literal

from stowage.errors import StowageError
from stowage.importers.findings import Code, Finding, Place
from stowage.importers.swarm.service import READERS
from stowage.importers.yaml_input import YamlMap, parse_documents

Format = Literal["nomad", "swarm"]

_TEMPLATE_SUFFIX = re.compile(r"\.(tpl|tmpl|tftpl|template|j2|jinja2?|erb|levant)(?=\.|$)")
_SUFFIXES = re.compile(rf"({_TEMPLATE_SUFFIX.pattern})?\.(nomad|hcl|json|ya?ml)(\..*|~)?$")
_JOB_NAME = re.compile(r"\.nomad(\.|$)")
_COMPOSE_NAME = re.compile(r"(docker-)?compose([.-].*)?\.ya?ml(\.|$)")
_STACK_NAME = re.compile(r"(compose|stack|swarm).*\.ya?ml(\.|$)")
# Prose and programs may quote a job or a stack.
_NEVER = (".md", ".mdx", ".rst", ".adoc", ".html", ".tf", ".sh", ".py", ".go", ".js", ".ts", ".rb", ".diff", ".patch")

_HEREDOC = re.compile(r"<<-?(\w+)[ \t]*\n(?s:.*?)(?:^[ \t]*\1[ \t]*$|\Z)", re.MULTILINE)
_BLOCK_TEXT = re.compile(r"^( *)\S.*[|>][-+]?\n(?:(?:\1 .*)?\n)*", re.MULTILINE)
_COMMENT = re.compile(r"^[ \t]*(?:#|//).*|^[ \t]*/\*(?s:.*?)(?:\*/|\Z)", re.MULTILINE)
_HCL_START = re.compile(r"\s*(?:(?:job|variables?|locals)\b(?!:)|\[\[|\{[{%#]|%\{|<%)")
_JOB_BLOCK = re.compile(r"^[ \t]*job[ \t]*(?:[\"'\u201c{$\[]|[\w-]+[ \t]*\{)", re.MULTILINE)
_TASK_BLOCK = re.compile(r'^[ \t]*task[ \t]+"', re.MULTILINE)
_JSON_JOB = re.compile(r'"TaskGroups"\s*:|\A\s*\{\s*"Job"\s*:\s*\{\s*"(?:ID|Region|Stop)"')
_JSON_HCL = re.compile(r'"job"\s*:\s*[\[{]'), re.compile(r'"(?:group|task)"\s*:\s*[\[{]')
_SERVICES = re.compile(r"^[\"']?services[\"']?[ \t]*:|\A\s*\{(?s:.*)\"services\"\s*:", re.MULTILINE)
_SECTION = re.compile(r"^(?:volumes|networks|configs|secrets|include):", re.MULTILINE)
_IMAGE = re.compile(r"^[^\S\n]+(?:image|build|deploy)[ \t]*:", re.MULTILINE)
_FOREIGN_KEYS = ("apiVersion", "kind", "jobs", "steps", "stages", "pipeline", "language", "script", "functions")
_FOREIGN = re.compile(rf"^(?:{'|'.join(_FOREIGN_KEYS)}):", re.MULTILINE)
_STACK_KEYS = ("version", "name", "services", "volumes", "networks", "configs", "secrets", "include")

_LEVANT = re.compile(r"\[\[-?\s*(?:\.[A-Za-z_]|(?:var|template|define|if|range|with|or|env|meta|consul\w+|file\w+)\s)")
# Docker's placeholders start with a dot, and Consul Template's functions take arguments.
_JINJA = re.compile(
    r"\{%-?\s*(?:if|for|set|include|raw)\b|\{\{-?\s*(?!(?:end|else)\b)[A-Za-z_][\w.]*\s*(?:-?\}\}|[|(\[])"
)
_ONE_LINE_TEMPLATE = re.compile(r"^[ \t]*(?:data|args|content|command)[ \t]*[=:].*", re.MULTILINE)


def stem_of(path: Path) -> str:
    """Return a file's name without the suffixes that tell its form: `web` for web.nomad.hcl and web.yml.j2."""
    return _TEMPLATE_SUFFIX.sub("", _SUFFIXES.sub("", path.name))


def format_by_name(path: Path) -> Format | None:
    """Guess the format of a file that cannot be read."""
    if _JOB_NAME.search(path.name):
        return "nomad"
    return "swarm" if _COMPOSE_NAME.match(path.name) else None


def may_be_input(path: Path) -> bool:
    return path.suffix.lower() not in _NEVER


def is_job(path: Path, text: str) -> bool:
    if re.match(r'\s*\{\s*"', text):
        return bool(_JSON_JOB.search(text)) or all(pattern.search(text) for pattern in _JSON_HCL)
    if "job" not in text and "task" not in text:
        return False
    code = _hcl_code(text)
    if not (_HCL_START.match(code) or re.search(r"\.(nomad|hcl)(\.|$)", path.name)):
        return False
    return bool(_JOB_BLOCK.search(code) or (_TASK_BLOCK.search(code) and not path.name.startswith("_")))


def stack_document(path: Path, text: str) -> YamlMap | None:
    """Parse a stack or a part of one. The result is empty for a stack that is broken, and None for another file."""
    is_named = bool(_COMPOSE_NAME.match(path.name))
    has_services = bool(_SERVICES.search(text))
    if not (is_named or has_services or _SECTION.search(text)) or _FOREIGN.search(text):
        return None
    is_named |= has_services and bool(_STACK_NAME.search(path.name))
    try:
        document = next(iter(parse_documents(text, str(path))), YamlMap())
    except StowageError:
        return YamlMap() if is_named or (has_services and _IMAGE.search(text)) else None
    if not isinstance(document, YamlMap) or any(key in document for key in _FOREIGN_KEYS):
        return None
    return document if is_named or _looks_like_stack(path, document) else None


def services_of(document: YamlMap) -> dict[str, dict[str, Any]]:
    services = document.get("services")
    found = services.items() if isinstance(services, dict) else ()
    return {name: service if isinstance(service, dict) else {} for name, service in found}


def template_finding(path: Path, text: str, form: Format) -> Finding | None:
    """Say so if another tool has to render the file first."""
    has_suffix = bool(_TEMPLATE_SUFFIX.search(path.name))
    is_json = bool(re.match(r'\s*\{\s*"', text))
    # A job's own templates and a stack's own files use the same braces.
    own = _hcl_code(text) if form == "nomad" else _blanked(_COMMENT, _blanked(_BLOCK_TEXT, text))
    own = text if has_suffix and form == "swarm" else "" if is_json else _blanked(_ONE_LINE_TEMPLATE, own)
    levant = _LEVANT.search(own) or (form == "nomad" and "left_delimiter" not in text and _LEVANT.search(text))
    if form == "nomad" and levant and not is_json:
        is_pack = path.parent.name == "templates" and path.suffix == ".tpl"
        marker, tool = levant, "`nomad-pack render`" if is_pack else "`levant render`"
    elif jinja := _JINJA.search(own):
        marker, tool = jinja, "Jinja or Ansible"
    elif has_suffix and form == "nomad":
        return _template(Place(str(path)), "the tool that fills it in, such as Terraform")
    else:
        return None
    return _template(Place(str(path), marker.string.count("\n", 0, marker.start()) + 1), tool)


def _template(place: Place, tool: str) -> Finding:
    what = "the file is a template, so nothing in it is judged yet"
    return Finding(Code.TEMPLATE, place, what, f"render it with {tool}, and use the result")


def _looks_like_stack(path: Path, document: YamlMap) -> bool:
    """Rule out other programs' lists of services, such as Symfony's or those in a chart's values."""
    keys = [key in _STACK_KEYS for key in document if not key.startswith("x-")]
    if "services" not in document:
        return all(keys)
    if path.name.startswith("values") and (path.parent / "Chart.yaml").exists():
        return False
    services = services_of(document).values()
    known = [key in READERS or key == "extends" for service in services for key in service if not key.startswith("x-")]
    has_image = any(isinstance(service.get("image"), str) for service in services)
    return 2 * sum(keys) >= len(keys) and (has_image or (bool(known) and all(known)))


def _hcl_code(text: str) -> str:
    return _blanked(_COMMENT, _blanked(_HEREDOC, text))


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    """Remove the matches and keep their lines."""
    return pattern.sub(lambda match: "\n" * match[0].count("\n"), text)
