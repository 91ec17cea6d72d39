"""`python -m rcaf_monai`, the form that `torchrun` needs."""

from rcaf_monai.cli import main

main()
