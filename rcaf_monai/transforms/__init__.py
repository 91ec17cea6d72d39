"""MONAI transforms: resize, augmentation, mask multiply and the quantitative features."""
