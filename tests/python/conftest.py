import pytest

from support.tools import need_package
from support.vendors import need_opencl


@pytest.fixture(scope="session", autouse=True)
def pyopencl():
    need_opencl()
    need_package("pyopencl")
