"""The attributes that results inherit from their source images, besides the patient and the study."""

from collections.abc import Iterable, Sequence
from copy import deepcopy

from pydicom import Dataset, uid

_INSTITUTION_KEYWORDS = ("InstitutionName", "InstitutionAddress", "InstitutionalDepartmentName")
_REQUEST_KEYWORDS = (
    *("ReferencedStudySequence", "AccessionNumber"),
    *("PlacerOrderNumberImagingServiceRequest", "FillerOrderNumberImagingServiceRequest"),
    *("RequestedProcedureID", "RequestedProcedureDescription", "RequestedProcedureCodeSequence"),
)
"""The type 2 attributes of an item of ReferencedRequestSequence."""
_COMPRESSION_KEYWORDS = ("LossyImageCompressionRatio", "LossyImageCompressionMethod")
_LOSSY_SYNTAXES = (
    uid.JPEGBaseline8Bit,
    uid.JPEGExtended12Bit,
    uid.JPEGLSNearLossless,
    *uid.MPEGTransferSyntaxes,
)


def copy_institution(result: Dataset, headers: Sequence[Dataset]) -> None:
    """Copy the institution of the first image that names one.

    Args:
        result: the DICOM object, which is modified.
        headers: the datasets of the study's images.
    """
    institutions = (_select_attributes(header, _INSTITUTION_KEYWORDS) for header in headers)
    result.update(next(filter(None, institutions), Dataset()))


def copy_requests(result: Dataset, headers: Sequence[Dataset]) -> None:
    """Copy the images' distinct requests, in the sequence that the result's modality has for them.

    Args:
        result: a Structured Report or an image, which is modified.
        headers: the datasets of the study's images.
    """
    is_report = result.Modality == "SR"
    requests: list[Dataset] = []
    for header in headers:
        selection = _select_attributes(header, ["RequestAttributesSequence"])
        for item in selection.get("RequestAttributesSequence", ()):
            request = _build_referenced_request(item, header) if is_report else item
            if request not in requests:
                requests.append(request)
    if requests:
        setattr(result, "ReferencedRequestSequence" if is_report else "RequestAttributesSequence", requests)


def copy_lossy_compression(image: Dataset, headers: Sequence[Dataset]) -> None:
    """Mark an image as lossy if one of its sources is: PS3.3 C.7.6.1.1.5 forbids resetting the attribute.

    Args:
        image: the derived image, which is modified.
        headers: the datasets of the images that it shows.
    """
    for header in headers:
        syntax = header.file_meta.get("TransferSyntaxUID")
        if header.get("LossyImageCompression") == "01" or syntax in _LOSSY_SYNTAXES:
            image.LossyImageCompression = "01"
            image.update(_select_attributes(header, _COMPRESSION_KEYWORDS))
            return


def copy_aspect_ratio(image: Dataset, header: Dataset) -> None:
    """Copy PixelAspectRatio to an image that has the pixel grid of its source.

    Args:
        image: the derived image, which is modified.
        header: the source's dataset.
    """
    image.update(_select_attributes(header, ["PixelAspectRatio"]))


def copy_laterality(image: Dataset, headers: Sequence[Dataset], study_headers: Sequence[Dataset]) -> None:
    """Copy the side: as the series' Laterality if the whole study has it, and otherwise as ImageLaterality.

    Args:
        image: the derived image, which is modified.
        headers: the datasets of the images that it shows.
        study_headers: those of all images of the study.
    """
    side, study_side = _find_common_side(headers), _find_common_side(study_headers)
    if side and not study_side:
        image.ImageLaterality = side
    else:
        image.Laterality = study_side


def _find_common_side(headers: Sequence[Dataset]) -> str:
    sides = {str(header.get("ImageLaterality") or header.get("Laterality")).upper() for header in headers}
    return sides.pop() if sides in ({"L"}, {"R"}) else ""


def _build_referenced_request(item: Dataset, header: Dataset) -> Dataset:
    """An attribute that the item lacks is taken from the top level of the image."""
    request = Dataset()
    request.StudyInstanceUID = header.StudyInstanceUID
    for keyword in _REQUEST_KEYWORDS:
        setattr(request, keyword, None)
    request.update(_select_attributes(header, _REQUEST_KEYWORDS))
    request.update(_select_attributes(item, _REQUEST_KEYWORDS))
    return request


def _select_attributes(dataset: Dataset, keywords: Iterable[str]) -> Dataset:
    """Return copies of the non-empty attributes, with text decoded so that it can be written as UTF-8."""
    selection = Dataset()
    for keyword in keywords:
        if dataset.get(keyword):
            selection.add(deepcopy(dataset[keyword]))
    selection.decode()
    return selection
