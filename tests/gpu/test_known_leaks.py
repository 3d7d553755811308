import pytest

from support.scripts import audit, check_healthy, check_leak, scripts
from support.tools import need_package

CASES = [(framework, script) for framework in ("torch", "cupy") for script in scripts(framework)]

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.parametrize(("framework", "script"), CASES, ids=lambda value: getattr(value, "stem", value)),
]


def test_the_leak_is_the_top_finding(framework, script):
    need_package(framework)
    top = check_leak(audit(script, framework), script)
    assert script.stem != "generate" or top["library"] == "transformers"


def test_its_twin_is_healthy(framework, script):
    need_package(framework)
    check_healthy(audit(script, framework, FIXED="1"))
