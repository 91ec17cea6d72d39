dataset_dir: null  # an image, a DICOM file, a directory of them, or a manifest
bundle: null  # a segmenter bundle, or the run directory that holds one
output_dir: runs/segment
any_body_part: false  # also segment DICOM that names a body part other than the neck
dicom_seg: false  # also write the masks of each DICOM image as a DICOM Segmentation, in dicom_seg/
device_name: auto  # cpu, cuda or cuda:N

# Components

run: {_target_: rcaf_monai.workflows.recipe.launch, name: segment, workflow: rcaf_monai.workflows.segment.run}
