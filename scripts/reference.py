"""Prints docs/reference.md from the kinds' table and the plugins' manifests: reference.py TENON"""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
Row = dict[str, Any]
SECTIONS = ("importer", "pass", "codegen", "device", "allocator")
HEAD = """# Reference

`scripts/reference.py` writes this page from the definitions. `tenon plugins NAME` shows the same
for any plugin. [The IR](ir.md#describing-a-kind) explains the notation of fields."""

# The C preprocessor turns each row of kinds.def into JSON.
ROWS = """
#define TENON_OPERAND(field, accepts) [0, #field, accepts],
#define TENON_OPERANDS(field, accepts) [0, #field, accepts],
#define TENON_ATTR(field, accepts) [1, #field, accepts],
#define TENON_KIND(View, name, category, rule, spellings, help, fields) \
  [name, category, spellings, help, [fields null]],
[
#include <tenon/kinds.def>
null]
"""


def table(columns: list[str], rows: list[list[str]]) -> Iterator[str]:
    if rows:
        lines = [columns, *([cell.replace("|", "\\|") for cell in row] for row in rows)]
        head, *body = ("| " + " | ".join(line) + " |" for line in lines)
        yield "\n".join([head, "|---" * len(columns) + "|", *body])


def code(text: str) -> str:
    return f"`{' '.join(text.split())}`" if text.strip() else ""


def kinds_table(kinds: dict[str, Row]) -> Iterator[str]:
    rows = [
        [code(name), row["category"], code(row.get("signature", "")), row.get("help", "")]
        for name, row in kinds.items()
    ]
    return table(["Kind", "Category", "Fields", "Meaning"], rows)


def core_kinds() -> dict[str, Row]:
    command = ["cc", "-E", "-P", f"-I{ROOT}/sdk/include", "-xc", "-"]
    text = subprocess.run(command, input=ROWS, text=True, capture_output=True, check=True).stdout
    kinds = {}
    for name, category, _, about, fields in json.loads(re.sub(r'"T\." "', '"T.', text))[:-1]:
        parts = [
            ", ".join(f"{n}: {c}" for at, n, c in fields[:-1] if at == side) for side in (0, 1)
        ]
        kinds[name] = {
            "category": category,
            "signature": "; ".join(parts).rstrip("; "),
            "help": about,
        }
    return kinds


def describe(plugin: Row) -> Iterator[str]:
    yield f"## {plugin['name']}"
    yield plugin["help"]
    for key, tables in plugin.get("info", {}).items():
        if names := [code(each["name"]) for each in tables if "name" in each]:
            yield f"Offers as `{key}`: {', '.join(names)}."
    sections = [(name, plugin.get(name, {})) for name in SECTIONS]
    components, options = [], []
    for section, rows in [*sections, *plugin.get("service", {}).items()]:
        for name, row in rows.items():
            if not row:  # an emitter or a probe, which its name explains
                continue
            needs = "".join(f" Requires `{word}`." for word in row.get("requires", []))
            components.append([f"{section} `{name}`", row.get("help", "") + needs])
            for key, option in row.get("options", {}).items():
                values = ", ".join(map(code, option.get("choices", []))) or option["type"]
                default = code(json.dumps(option["default"])) if "default" in option else ""
                options.append([code(f"{name}.{key}"), values, default, option.get("help", "")])
    yield from table(["Component", "Does"], components)
    yield from table(["Option", "Values", "Default", "Meaning"], options)
    yield from kinds_table(plugin.get("kind", {}))


def main() -> None:
    listed = subprocess.check_output([sys.argv[1], "plugins", "--json"])
    parts = [HEAD, "## The core kinds", *kinds_table(core_kinds())]
    for plugin in json.loads(listed)["plugins"]:
        parts += describe(plugin)
    print("\n\n".join(parts))


if __name__ == "__main__":
    main()
