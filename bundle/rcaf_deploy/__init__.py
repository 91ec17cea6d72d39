"""The MONAI Deploy app. Import this package before `monai`, which then needs no CUDA on the system."""

import ctypes
from importlib.metadata import files

# Holoscan links to libcudart even without a GPU, and does not look for it among pip's packages.
for _file in files("nvidia-cuda-runtime") or ():
    if _file.name.startswith("libcudart.so"):
        ctypes.CDLL(str(_file.locate()), ctypes.RTLD_GLOBAL)
