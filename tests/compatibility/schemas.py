"""What a newer CRD refuses or drops that an older one kept."""

_LOWER_BOUNDS = ("minimum", "minLength", "minItems")
_UPPER_BOUNDS = ("maximum", "maxLength", "maxItems", "maxProperties")
_FIXED = ("type", "default", "x-kubernetes-list-type", "x-kubernetes-list-map-keys")
_RESTRICTIONS = ("pattern", "format", "not")
_MAY_GAIN_A_DEFAULT = (".stowage.dev.status", ".stowage.dev.status.observedGeneration")


def breaks(old, new):
    name = old["metadata"]["name"]
    if any(old["spec"][key] != new["spec"][key] for key in ("scope", "group")):
        yield f"{name}: its scope or group changed"
    for key, names in old["spec"]["names"].items():
        if not (
            set(names) <= set(new["spec"]["names"].get(key, ()))
            if isinstance(names, list)
            else names == new["spec"]["names"][key]
        ):
            yield f"{name}: its {key} changed"
    served = {version["name"]: version for version in new["spec"]["versions"] if version["served"]}
    for version in old["spec"]["versions"]:
        if not (now := served.get(version["name"])):
            yield f"{name}: {version['name']} is no longer served"
            continue
        if any(now["subresources"].get(key) != value for key, value in version["subresources"].items()):
            yield f"{name}: a subresource changed"
        yield from _schema_breaks(version["schema"]["openAPIV3Schema"], now["schema"]["openAPIV3Schema"], name)


def _schema_breaks(old, new, path):
    tighter = [key for key in _FIXED if old.get(key) != new.get(key)]
    # A first default in a status refuses nothing, and changes no spec.
    if "default" in tighter and "default" not in old and path.endswith(_MAY_GAIN_A_DEFAULT):
        tighter.remove("default")
    tighter += [key for key in _RESTRICTIONS if key in new and old.get(key) != new[key]]
    tighter += [key for key in _LOWER_BOUNDS if key in new and (key not in old or new[key] > old[key])]
    tighter += [key for key in _UPPER_BOUNDS if key in new and (key not in old or new[key] < old[key])]
    if "enum" in new and not ("enum" in old and set(old["enum"]) <= set(new["enum"])):
        tighter.append("enum")
    if not set(new.get("required", ())) <= set(old.get("required", ())):
        tighter.append("required")
    if old.get("x-kubernetes-preserve-unknown-fields") and not new.get("x-kubernetes-preserve-unknown-fields"):
        tighter.append("x-kubernetes-preserve-unknown-fields")
    # A new rule is safe only if it is about a new field, which no stored object has.
    added = new.get("properties", {}).keys() - old.get("properties", {}).keys()
    if any(not any(rule.startswith(f"!has(self.{field})") for field in added) for rule in _rules(new) - _rules(old)):
        tighter.append("x-kubernetes-validations")
    yield from (f"{path}: {key} changed" for key in tighter)

    for field, schema in _children(old).items():
        if field in _children(new):
            yield from _schema_breaks(schema, _children(new)[field], f"{path}.{field}")
        else:
            yield f"{path}.{field}: removed"


def _children(schema):
    return schema.get("properties", {}) | {
        key: schema[key] for key in ("items", "additionalProperties") if key in schema
    }


def _rules(schema):
    return {rule["rule"] for rule in schema.get("x-kubernetes-validations", ())}
