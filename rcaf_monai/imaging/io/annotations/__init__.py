"""The JSON and XML files of annotation tools, as masks: labelme, COCO and CVAT."""
