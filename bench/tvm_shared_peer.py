"""Apache TVM's default lowering of a kernel, up to and including its merge of shared memory."""

import dataclasses
import re
from typing import Any

import tvm
from tvm.s_tir.pipeline import default_s_tir_pipeline

VERSION: str = tvm.__version__


@dataclasses.dataclass
class Merged:
    bytes: int
    barriers: int | None  # none if TVM could not place them, so that only its merge ran


def with_access_pointers(source: str) -> str:
    """TVM does not count `address_of` as a use, so it is given the spelling that it does count."""
    view = r"\n *(\w+) = T.decl_buffer\(.*, (\"\w+\"), data=([\w.]+),.*"
    use = r"(\n.*?(load|store)_matrix_sync.*)T.address_of\(\1\[(.*)\]\)"

    def pointer(found: re.Match[str]) -> str:
        mask = 1 if found[5] == "load" else 2
        element = f"T.type_annotation({found[2]})"
        return f"{found[4]}T.tvm_access_ptr({element}, {found[3]}, {found[6]}, 256, {mask})"

    return re.sub(view + use, pointer, source)


def merged_module(source: str, skipped: tuple[str, ...]) -> Any:
    found: list[Any] = []

    class Watcher:
        def run_after_pass(self, module: Any, info: Any) -> None:
            if info.name.endswith("MergeSharedMemoryAllocations"):
                found.append(module)

        def should_run(self, module: Any, info: Any) -> bool:
            return not found and not info.name.endswith(skipped)

    target = tvm.target.Target({"kind": "cuda", "arch": "sm_80"}, host="c")
    module = tvm.script.from_source(with_access_pointers(source[source.index("@I.ir_module") :]))
    module = tvm.tirx.transform.BindTarget(target)(module)
    with target, tvm.transform.PassContext(instruments=[tvm.instrument.pass_instrument(Watcher)()]):
        default_s_tir_pipeline()[0](module)
    return found[0]


def bytes_of(module: Any, extent: int) -> int:
    sizes = []

    def note(node: Any) -> None:
        if isinstance(node, tvm.tirx.AllocBuffer) and node.buffer.scope() == "shared.dyn":
            sizes.append(node.buffer.shape[0] * (tvm.DataType(node.buffer.dtype).bits // 8))

    tvm.tirx.stmt_functor.post_order_visit(module["main"].body, note)
    (size,) = sizes
    symbols = tvm.tirx.analysis.undefined_vars(size)
    values = {symbol: tvm.tirx.const(extent, str(symbol.ty)) for symbol in symbols}
    return int(tvm.arith.Analyzer().simplify(tvm.tirx.stmt_functor.substitute(size, values)))


def merge(source: str, extent: int) -> Merged | None:
    """With every symbol at `extent`. None if the merge fails."""
    # InferFragment only labels wmma fragments, and refuses those that are not views.
    for skipped in [("InferFragment",), ("InferFragment", "ThreadSync")]:
        try:
            module = merged_module(source, skipped)
        except tvm.error.InternalError:
            continue
        barriers = None if "ThreadSync" in skipped else module.script().count("tvm_storage_sync(")
        return Merged(bytes_of(module, extent), barriers)
    return None
