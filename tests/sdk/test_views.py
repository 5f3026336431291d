"""The build makes typed views from a manifest, in which a misspelt field does not compile."""

import harness
import pytest
from building import command

MANIFEST = """\ufeffname = "acme"

[kind."acme.scaled_sum"]
category = "expr"
signature = '''first: number, rest: number*; factor: int = 2, default: [int] = [1, 1]'''
type = "=first"
spellings = ["T.acme.scaled_sum"]
services = ["tenon.expander/1"]
help = "Quotes \\" and a semicolon; both are text."
"""

SOURCE = """
#include <tenon/kind_services.hpp>
#include "views.hpp"
using tenon::kinds::acme::ScaledSum;

tenon::Node meaning(tenon::Node node) {
  const ScaledSum sum{node};
  tenon::Node total = sum.first();
  for (const tenon::Node term : sum.rest()) total = total + term;
  return total * (sum.FIELD().integer() + sum.default_()[1].integer());
}
TENON_COMPONENTS(tenon::expander<meaning>(ScaledSum::kName));
"""

PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(acme LANGUAGES CXX)
include("${SDK}/cmake/TenonPlugin.cmake")
tenon_add_plugin(acme MANIFEST manifest.toml plugin.cpp)
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "manifest.toml").write_text(MANIFEST, newline="\r\n")
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    (tmp_path / "plugin.cpp").write_text(SOURCE.replace("FIELD", "factor"))
    command("cmake", "-B", "build", f"-DSDK={harness.ROOT / 'sdk'}", cwd=tmp_path)
    return tmp_path


def test_a_view_reads_operands_and_attributes(project):
    command("cmake", "--build", "build", cwd=project)
    text = (
        'def main(Y: T.Buffer((1,), "int32")):\n    Y[0] = T.acme.scaled_sum(1, 2, 4, factor=9)\n'
    )
    (y,) = harness.run(harness.script(project, text), [], "--plugin-path", project / "build")
    assert y.tolist() == [(1 + 2 + 4) * (9 + 1)]


def test_a_misspelt_attribute_does_not_compile(project):
    (project / "plugin.cpp").write_text(SOURCE.replace("FIELD", "facter"))
    assert "facter" in command("cmake", "--build", "build", cwd=project, status=2)
