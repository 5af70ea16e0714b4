"""Converts pydantic's JSON Schema to the structural schema that a CRD accepts."""

from pydantic import BaseModel

from stowage.api.names import Json

_COPIED = {
    "type", "enum", "format", "pattern", "required", "not",
    "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "maxProperties",
}  # fmt: skip


def structural_schema(model: type[BaseModel]) -> Json:
    document = model.model_json_schema()
    return _convert(document, document.pop("$defs", {}))


def _convert(node: Json, definitions: Json) -> Json:
    node = _flatten(node, definitions)
    result: Json = {}
    for keyword, value in node.items():
        if keyword in _COPIED or keyword.startswith("x-kubernetes-"):
            result[keyword] = value
        elif keyword == "description":
            result[keyword] = " ".join(value.split())
        elif keyword == "default":
            if value not in (None, [], {}):
                result[keyword] = value
        elif keyword == "properties":
            result[keyword] = {name: _convert(child, definitions) for name, child in value.items()}
        elif keyword in ("items", "additionalProperties"):
            if isinstance(value, dict):
                result[keyword] = _convert(value, definitions)
        elif keyword != "title":
            raise ValueError(f"no CRD equivalent is known for the keyword {keyword}")
    return result


def _flatten(node: Json, definitions: Json) -> Json:
    """Inline references, and turn `X | None` into an optional X."""
    node = dict(node)
    if "anyOf" in node:
        (choice,) = (choice for choice in node.pop("anyOf") if choice != {"type": "null"})
        node = choice | node
    if "$ref" in node:
        node = definitions[node.pop("$ref").rpartition("/")[2]] | node
    return node
