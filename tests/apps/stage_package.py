"""Run `monai-deploy package` up to the Docker build, and keep the build context that it has staged.

Usage: `python stage_package.py CONTEXT [PACKAGE OPTIONS]`, in the Deploy environment.
"""

import json
import shutil
import sys
from pathlib import Path
from unittest.mock import patch

from holoscan_cli.__main__ import main
from holoscan_cli.packager.container_builder import BuilderBase
from holoscan_cli.packager.parameters import PlatformBuildResults

CONTEXT = Path(sys.argv[1])
ARTIFACTS = {
    "4.2.0": {
        "holoscan": {
            "debian-version": "",
            "wheel-version": "4.2.0",
            "base-images": {"dgpu": "base-image"},
            "build-images": {"dgpu": {}, "igpu": {}, "cpu": {}},
        }
    }
}
"""Replaces the list of base images that the packager would download."""


def copy_context(builder, dockerfile, platform_parameters):
    shutil.copytree(Path(dockerfile).parent, CONTEXT)
    result = PlatformBuildResults(platform_parameters)
    result.succeeded = True
    return result


artifacts_path = CONTEXT.with_name("artifacts.json")
artifacts_path.write_text(json.dumps(ARTIFACTS))
sys.argv = ["monai-deploy", "package", *sys.argv[2:], "--source", str(artifacts_path)]
with patch.object(BuilderBase, "_build_internal", copy_context):
    main()
