# The exported segmenter's inference.json, less the run's `network_def`, `resize`, `restore` and `split_panes`.
imports: [$import pathlib, $from rcaf_monai.data.folders import is_image]
bundle_root: .
dataset_dir: null
output_dir: runs/new
device: {_target_: rcaf_monai.networks.precision.pick_device}
network: $@network_def.to(@device)
preprocessing:
  _target_: monai.transforms.Compose
  transforms:
    - {_target_: rcaf_monai.transforms.segmenter.LoadFramed}
    - {_target_: rcaf_monai.transforms.segmenter_panes.ResizePanesd, resize: "@resize", split_panes: "@split_panes"}
dataset:
  _target_: monai.data.Dataset
  data: "$[{'image': str(path)} for path in sorted(pathlib.Path(str(@dataset_dir)).iterdir()) if is_image(path)]"
  transform: "@preprocessing"
dataloader:
  _target_: torch.utils.data.DataLoader
  dataset: "@dataset"
  collate_fn: "$lambda items: items[0] | {'image': items[0]['image'][None]}"
inferer: {_target_: rcaf_monai.transforms.segmenter_panes.PaneInferer}
postprocessing:
  _target_: monai.transforms.Compose
  transforms:
    - {_target_: rcaf_monai.transforms.segmenter_panes.RestorePanesd, restore: "@restore"}
    - {_target_: rcaf_monai.transforms.segmenter.SaveMaskd, folder: "@output_dir"}
handlers:
  - _target_: monai.handlers.CheckpointLoader
    load_path: $@bundle_root + '/models/model.pt'
    load_dict: {model: "@network"}
    map_location: "@device"
evaluator:
  _target_: monai.engines.SupervisedEvaluator
  device: "@device"
  val_data_loader: "@dataloader"
  network: "@network"
  inferer: "@inferer"
  postprocessing: "@postprocessing"
  val_handlers: "@handlers"
  decollate: false
run: [$@evaluator.run()]
