import ast
import subprocess
import sys
from pathlib import Path

import toolwire_workers
from toolwire_workers import executor, gateway

SOURCE = Path(toolwire_workers.__file__).parent
# The partitioner and the assignor are made to be passed to the public clients.
PUBLIC_AIOKAFKA = {
    *("aiokafka", "aiokafka.abc", "aiokafka.errors", "aiokafka.partitioner"),
    "aiokafka.coordinator.assignors.sticky.sticky_assignor",
}


def test_the_package_exports_what_gateway_and_executor_do():
    exported = {name: getattr(m, name) for m in (gateway, executor) for name in m.__all__}
    assert {name: getattr(toolwire_workers, name) for name in toolwire_workers.__all__} == exported
    assert exported.keys() <= set(dir(toolwire_workers))
    assert not hasattr(toolwire_workers, "Worker")


def test_importing_the_package_loads_no_client():
    code = "import sys, toolwire_workers; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"aiokafka", "anyio", "msgspec", "toolwire"}.isdisjoint(imported)


def is_aiokafka_internal(node):
    match node:
        case ast.ImportFrom(module=name) | ast.alias(name=name):
            return name.startswith("aiokafka") and name not in PUBLIC_AIOKAFKA
        case ast.Attribute(value=owner, attr=name):
            return name[0] == "_" and ast.unparse(owner).endswith(("consumer", "producer"))
    return False


def test_only_the_kafka_folder_uses_the_internals_of_aiokafka():
    users = [
        path.relative_to(SOURCE).as_posix()
        for path in SOURCE.rglob("*.py")
        if any(map(is_aiokafka_internal, ast.walk(ast.parse(path.read_text()))))
    ]
    modules = ["adapters", "batches", "client", "connections", "offsets", "polls"]
    assert sorted(users) == [f"kafka/{name}.py" for name in modules]
