"""Lists the names that users and plugins may rely on. As a script, prints them for a release."""

import json
import re
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "helpers"))
import harness

SECTIONS = ("pass", "importer", "codegen", "device", "allocator")
COMMANDS = ("run", "build", "opt", "plugins", "check", "new")


def fields_of(kind, signature):
    """An operand is known by its position too."""
    operands, _, attributes = signature.partition(";")
    for position, name in enumerate(re.findall(r"(\w+):", operands)):
        yield f"kind {kind} operand {position} {name}"
    for name in re.findall(r"(\w+):", attributes):
        yield f"kind {kind} attribute {name}"


def names_in(plugin):
    for section, rows in [
        *((s, plugin.get(s, {})) for s in SECTIONS),
        *plugin.get("service", {}).items(),
    ]:
        for name, row in rows.items():
            yield f"{section} {name}"
            yield from (f"{section} {name} provides {word}" for word in row.get("provides", []))
            yield from (f"{section} {name} reads {word}" for word in row.get("extensions", []))
            for key, option in row.get("options", {}).items():
                yield f"{section} {name} option {key} {option['type']}"
                yield from (
                    f"{section} {name} option {key} = {c}" for c in option.get("choices", [])
                )
    if "select-target" in plugin.get("pass", {}):
        default = plugin["pass"]["select-target"]["options"]["isa"]["default"]
        yield f"pass select-target option isa = {default}"
    for isa in plugin.get("info", {}).get("isas", []):
        yield f"pass select-target option isa = {isa['name']}"
    for kind, row in plugin.get("kind", {}).items():
        yield " ".join(["kind", kind, row["category"], *row.get("spellings", [])[:1]])
        yield from fields_of(kind, row.get("signature", ""))


def core_kinds():
    table = (harness.ROOT / "sdk" / "include" / "tenon" / "kinds.def").read_text()
    for row in re.split(r"^TENON_", table, flags=re.M)[1:]:
        kind = re.search(r'"(\w+)"', row)[1]
        fields = re.findall(r"TENON_(OPERANDS?|ATTR)\((\w+),", row)
        operands = "".join(f"{name}:" + " " for role, name in fields if role != "ATTR")
        yield f"kind {kind}"
        yield from fields_of(
            kind, operands + ";" + " ".join(f"{n}:" for r, n in fields if r == "ATTR")
        )


def public_names():
    names = [f"kernel: {name}" for name in core_kinds()]
    for command in COMMANDS:
        flags = re.findall(r"(?:^  |,)(--?[a-z-]+)", harness.tenon(command, "--help").stdout, re.M)
        names += [f"kernel: tenon {command} {flag}" for flag in flags]
    for plugin in json.loads(harness.tenon("plugins", "--json").stdout)["plugins"]:
        names += [f"{plugin['name']}: {name}" for name in names_in(plugin)]
    for path in sorted((harness.ROOT / "pipelines").glob("*.toml")):
        steps = re.findall(r'\[\[pass\]\]\n(?:name|use) = "(.*)"', path.read_text())
        names += [f"kernel: pipeline {path.stem} {step}".strip() for step in ["", *steps]]
    return names


if __name__ == "__main__":
    print("\n".join(public_names()))
