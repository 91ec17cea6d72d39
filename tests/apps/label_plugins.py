"""The client code that MONAI Label ships for its viewers, loaded from Label's environment."""

import base64
import importlib.util
import json
import logging
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch


def load_module(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@dataclass
class LabelPlugins:
    environment: Path

    def load_label_client(self):
        """Return the module `monailabel.client.client`."""
        return load_module(next(self.environment.glob("lib/*/site-packages/monailabel/client/client.py")))

    def create_label_client(self, server, temporary_directory):
        return self.load_label_client().MONAILabelClient(server.url, str(temporary_directory), "user-xyz")

    def create_slicer_client(self, server, temporary_directory):
        """Return the Slicer plugin's copy of that class, which fails on an inference reply without a file."""
        module = load_module(
            self.environment / "monailabel/plugins/slicer/MONAILabel/MONAILabelLib/client.py"
        )
        return module.MONAILabelClient(server.url, str(temporary_directory), "user-xyz")

    def call_cvat_function(self, name, server, model, image, **body):
        """Run the handler of `detector` or `interactor` as CVAT would, and return its JSON."""
        context = SimpleNamespace(logger=logging.getLogger(name), user_data=SimpleNamespace(), Response=dict)
        event = SimpleNamespace(body={"image": base64.b64encode(image.read_bytes()), **body})
        with patch.dict(sys.modules, {"monailabel.client": self.load_label_client()}):
            function = load_module(self.environment / f"monailabel/plugins/cvat/{name}.py")
        with patch.dict(os.environ, MONAI_LABEL_SERVER=server.url, MONAI_LABEL_MODEL=model):
            function.init_context(context)
        return json.loads(function.handler(context, event)["body"])
