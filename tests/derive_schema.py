"""Derives the schema that `lint` uses from KubeRay's CRDs: python -m tests.derive_schema FOLDER."""

import json
import re
import sys
from pathlib import Path

import yaml

TARGET = Path(__file__).parents[1] / "kuberay_core" / "explain" / "_ray" / "crds.py"
HEADING = '''"""Derived by tests/derive_schema.py from KubeRay v1.7.0's CRDs (Apache License 2.0)."""
# ruff: noqa: E501
'''
KEPT = ("type", "required", "default", "enum", "pattern", "format", "minimum", "maximum")
KEPT += ("minItems", "maxItems", "minLength", "maxLength")


def derived(folder):
    """Each distinct node stands once, and refers to others by their positions."""
    nodes, roots = {}, {}

    def number(schema):
        node = {key: schema[key] for key in KEPT if key in schema}
        if schema.get("x-kubernetes-int-or-string"):
            node["type"] = "int-or-string"
        if schema.get("x-kubernetes-list-type") in ("map", "set"):
            node["keys"] = schema.get("x-kubernetes-list-map-keys", [])
        # The other rules, about which fields go together, are among KubeRay's own.
        for rule in (entry["rule"] for entry in schema.get("x-kubernetes-validations", ())):
            if rule == "self == oldSelf":
                node["immutable"] = True
            elif rule.startswith("self in "):
                node["enum"] = re.findall("'(.*?)'", rule)
        if "properties" in schema:
            node["fields"] = {key: number(child) for key, child in schema["properties"].items()}
        for theirs, ours in (("items", "items"), ("additionalProperties", "values")):
            if theirs in schema:
                node[ours] = number(schema[theirs])
        return nodes.setdefault(json.dumps(node, separators=(",", ":")), len(nodes))

    for path in sorted(Path(folder).glob("*.yaml")):
        crd = yaml.load(path.read_text(encoding="utf-8"), yaml.CSafeLoader)["spec"]
        for version in crd["versions"]:
            spec = version["schema"]["openAPIV3Schema"]["properties"]["spec"]
            roots[f"{crd['group']}/{version['name']} {crd['names']['kind']}"] = number(spec)
    listing = ",\n".join(nodes)
    return f'{HEADING}\nSCHEMA = r"""{{"specs": {json.dumps(roots)},\n"nodes": [\n{listing}\n]}}"""\n'


if __name__ == "__main__":
    TARGET.write_text(derived(sys.argv[1]), encoding="utf-8")
