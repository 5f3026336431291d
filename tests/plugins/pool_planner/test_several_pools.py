"""Choosing among pools, and what the C header offers for them."""

import itertools
import random
import re
import subprocess

import harness
import pytest


def program_of(tmp_path, buffers):
    """All buffers, given as (name, bytes, reads, candidates), are alive together."""
    lines = ['def main(Y: T.Buffer((1,), "int8")):']
    for name, size, _, pools in buffers:
        notes = f', annotations={{"candidate_memory_pools": {pools}}}' if pools else ""
        lines.append(f'  {name} = T.allocate([{size}], "int8", "global"{notes})')
        lines += [f'  {name}_ = T.decl_buffer(({size},), "int8", data={name})', f"  {name}_[0] = 1"]
    for name, _, reads, _ in buffers:
        lines += [f"  for i in range({reads}):", f"    Y[0] = {name}_[0]"]
    return harness.script(tmp_path, "\n".join(lines))


def pipeline_of(tmp_path, *pools, head="[[pass]]\nuse = 'plan-pools'\nalignment = 1\n"):
    path = tmp_path / "pools.toml"
    tables = [
        "[[info.pools]]\n" + "".join(f"{k} = {v!r}\n" for k, v in pool.items()) for pool in pools
    ]
    path.write_text(head + "".join(tables))
    return path


def placed(program, pipeline):
    printed = harness.tenon("opt", program, "-p", pipeline, "--verify").stdout
    return dict(re.findall(r'(\w+) = T\.allocate\(.*?"global\.(\w+)"', printed))


@pytest.mark.parametrize("seed", range(25))
def test_modelled_time_is_the_least_that_fits(tmp_path, seed):
    rng = random.Random(seed)
    buffers = [(f"b{index}", rng.randint(1, 30), rng.randint(1, 200), None) for index in range(6)]
    pools = [
        {"name": "slow", "read_bandwidth": 0.5, "read_latency": 9},
        {"name": "mid", "size": rng.randint(10, 50), "read_bandwidth": 1, "write_latency": 3},
        {"name": "fast", "size": rng.randint(10, 50), "read_bandwidth": 4},
    ]
    each_access = [1 / 0.5 + 9, 1 / 1 + 3, 1 / 4]

    def cycles(choice):
        for index, pool in enumerate(pools):
            if sum(b[1] for b, at in zip(buffers, choice, strict=True) if at == index) > pool.get(
                "size", 999
            ):
                return float("inf")
        return sum((b[2] + 1) * each_access[at] for b, at in zip(buffers, choice, strict=True))

    program, pipeline = program_of(tmp_path, buffers), pipeline_of(tmp_path, *pools)
    names = [pool["name"] for pool in pools]
    choice = [names.index(pool) for pool in placed(program, pipeline).values()]
    assert cycles(choice) == min(map(cycles, itertools.product(range(3), repeat=len(buffers))))
    assert harness.metrics("opt", program, "-p", pipeline)["pools.modelled_cycles"] == cycles(
        choice
    )


def test_the_only_choice_that_fits_is_found(tmp_path):
    buffers = [(f"b{index}", size, 1, None) for index, size in enumerate([7, 6, 5, 4, 2])]
    pipeline = pipeline_of(tmp_path, {"name": "a", "size": 14}, {"name": "b", "size": 10})
    assert placed(program_of(tmp_path, buffers), pipeline) == dict(
        b0="a", b1="b", b2="a", b3="b", b4="a"
    )


def test_a_pool_serves_only_the_targets_that_reach_it(tmp_path):
    head = "[[pass]]\nuse = 'plan-pools'\n[[info.targets]]\nname = 'cpu'\ncodegen = 'c'\n"
    pools = [{"name": "npu_ram", "targets": ["npu"]}, {"name": "ram", "targets": ["npu", "cpu"]}]
    pipeline = pipeline_of(tmp_path, *pools, head=head)
    assert placed(program_of(tmp_path, [("b", 4, 1, None)]), pipeline) == {"b": "ram"}
    program = program_of(tmp_path, [("b", 4, 1, ["npu_ram"])])
    assert (
        "target 'cpu', which reaches none"
        in harness.tenon("opt", program, "-p", pipeline, status=1).stderr
    )


def test_pools_may_name_a_section_or_be_shared_by_two_models(tmp_path):
    model = harness.ROOT / "examples" / "model" / "model.tflite"
    pools = [
        {"name": "ram", "section": ".fast_ram"},
        {"name": "rom", "kind": "constant", "section": ".weights"},
    ]
    pipeline = pipeline_of(tmp_path, *pools, head="extends = 'mcu'\n")
    harness.tenon("build", model, "-p", pipeline, "--set", "c.prefix=one", "-o", tmp_path / "one")
    harness.tenon("build", model, "-p", "mcu", "--set", "c.prefix=two", "-o", tmp_path / "two")
    (tmp_path / "main.c").write_text(
        """
        #include <string.h>
        #include "one/one.h"
        #include "two/two.h"
        #define STRIPE(i) (i % 16 / 3 % 2 * 99)
        _Static_assert(TWO_POOL_WORKSPACE_BYTES <= ONE_POOL_RAM_BYTES, "the pool is shared");
        int main(void) {
          const two_memory shared = {.workspace = one_pools.ram};
          int8_t first[ONE_OUTPUT_0_BYTES];
          for (int i = 0; i < ONE_INPUT_0_BYTES; ++i) one_input_0(&one_pools)[i] = STRIPE(i);
          if (one_run(&one_pools) != 0) return 1;
          memcpy(first, one_output_0(&one_pools), sizeof first);
          for (int i = 0; i < TWO_INPUT_0_BYTES; ++i) two_input_0(&shared)[i] = STRIPE(i);
          if (two_run(&shared) != 0) return 1;
          return memcmp(first, two_output_0(&shared), sizeof first) || first[1] < 100;
        }
        """
    )
    strict = ["-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    subprocess.run(["cc", *strict, "main.c", "one/one.c", "two/two.c"], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "a.out"], check=True)
    sections = subprocess.check_output(["readelf", "-SW", tmp_path / "a.out"], text=True)
    assert ".fast_ram" in sections and ".weights" in sections
