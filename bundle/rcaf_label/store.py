"""Label's local datastore, made to check what clients send it."""

import filecmp
import re
import shutil
import string
import tempfile
from pathlib import Path

from monailabel.datastore.local import LocalDatastore

from rcaf_monai.data.folders import get_image_stem
from rcaf_monai.data.sources.label import SUFFIXES, Datastore, read_label
from rcaf_monai.errors import InputError
from rcaf_monai.files import JsonObject
from rcaf_monai.imaging.io.readers import open_clip
from rcaf_monai.output_journal import hash_file

_DIGITS_TO_LETTERS = str.maketrans(string.digits, "ghijklmnop")


class CheckedDatastore(LocalDatastore):
    """Label joins a client's ids and tags to its path unchecked, and keeps any file as a label.

    Args:
        directory: the directory of images.
        auto_reload: whether to watch it for changes.
    """

    def __init__(self, directory: str, auto_reload: bool) -> None:
        patterns = [f"*{spelling}" for suffix in SUFFIXES for spelling in (suffix, suffix.upper())]
        super().__init__(directory, extensions=patterns, auto_reload=auto_reload)
        self.directory = Path(directory)
        self._isolated_copies: dict[str, Path] = {}

    def isolate_image(self, image_id: str) -> None:
        """Make `get_image_info` name a copy of an image that no viewer can take for a slice of a series.

        3D Slicer stacks the files of a directory whose names differ only in a number, and the DICOM files of
        one series. So the copy has its own directory and, for Slicer's download cache, a digest in letters.

        Args:
            image_id: an image that is about to be served.
        """
        image = Path(self.get_image_uri(image_id))
        digest = hash_file(image)[:8].translate(_DIGITS_TO_LETTERS)
        stem = f"{image_id}-{digest}"
        copy = Path(tempfile.gettempdir(), stem, stem + _get_extension(image))
        copy.parent.mkdir(exist_ok=True)
        self._isolated_copies[image_id] = shutil.copyfile(image, copy)

    def get_image_info(self, image_id: str) -> JsonObject:
        """Return Label's metadata, with the `name` and `path` of the image's isolated copy if it has one.

        Args:
            image_id: the id of the image.
        """
        info: JsonObject = super().get_image_info(image_id)
        copy = self._isolated_copies.get(image_id)
        return info | {"name": copy.name, "path": str(copy)} if copy else info

    def add_image(self, image_id: str, image_filename: str, image_info: JsonObject) -> str:
        """Add a readable image. One that is there is never replaced, since its label would outlive it.

        Args:
            image_id: the id to store it under.
            image_filename: the uploaded file.
            image_info: Label's metadata.
        """
        upload = Path(image_filename)
        _validate_upload(image_id, upload)
        destination = self.directory / (image_id + _get_extension(upload))
        open_clip(upload, Datastore(self.directory).get_sample(destination).orientation)
        if existing := self.get_image_uri(image_id):
            if not filecmp.cmp(existing, image_filename, shallow=False):
                raise InputError(f"another image is called {image_id}.", "Upload it under a new name.")
            return image_id
        return str(super().add_image(image_id, image_filename, image_info))

    def save_label(self, image_id: str, label_filename: str, label_tag: str, label_info: JsonObject) -> str:
        """Save a mask that fits its image, in place of any earlier one in another format.

        Args:
            image_id: the id of its image.
            label_filename: the uploaded file.
            label_tag: `final` for a submitted label.
            label_info: Label's metadata.
        """
        _validate_upload(getattr(label_tag, "value", label_tag), Path(label_filename))
        store = Datastore(self.directory)
        read_label(store.get_sample(find_image(store, image_id)), Path(label_filename))
        previous_uri = self.get_label_uri(image_id, label_tag)
        label_id = super().save_label(image_id, label_filename, label_tag, label_info)
        if previous_uri and previous_uri != self.get_label_uri(image_id, label_tag):
            Path(previous_uri).unlink(missing_ok=True)
        if label_tag == "final" and (copy := self._isolated_copies.pop(image_id, None)):
            shutil.rmtree(copy.parent, ignore_errors=True)
        return str(label_id)


def find_image(store: Datastore, image_id: str) -> Path:
    """Return the file of an image, or raise `InputError`.

    Args:
        store: the datastore.
        image_id: the id that Label gives the image.
    """
    if image_id not in store.images:
        raise InputError(f"the datastore has no image {image_id!r}.", "Give an image's id, or upload a file.")
    return store.images[image_id]


def _get_extension(image: Path) -> str:
    return image.name.removeprefix(get_image_stem(image))


def _validate_upload(name: str, file: Path) -> None:
    if not re.fullmatch(r"[^./\\\0][^/\\\0]*", name):
        raise InputError(f"{name!r} cannot be a name in the datastore.", "Omit slashes and a leading dot.")
    if not file.name.lower().endswith(SUFFIXES):
        raise InputError("the file's name does not end like an image's.", f"Send {', '.join(SUFFIXES)}.")
