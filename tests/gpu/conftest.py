import os

import pytest

from support.programs import cuda_home
from support.tools import missing


@pytest.fixture(scope="session", autouse=True)
def gpu():
    if not os.path.exists("/dev/nvidiactl"):
        missing("an NVIDIA GPU")
    cuda_home()


@pytest.fixture(scope="session")
def nvidia_icd(tmp_path_factory):
    """An environment in which NVIDIA's is the only OpenCL driver."""
    folder = tmp_path_factory.mktemp("icd")
    (folder / "nvidia.icd").write_text("libnvidia-opencl.so.1\n")
    return {"OCL_ICD_VENDORS": f"{folder}/", "OCL_ICD_FILENAMES": "libnvidia-opencl.so.1"}
