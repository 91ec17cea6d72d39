# Several devices, GPUs or CPU processes, under torchrun.
imports: [$import os, $import torch]
distributed: true
device_name: $f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else 'cpu'
