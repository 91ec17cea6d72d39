"""The commands as Python functions with typed results. `rcaf_monai` exports the four functions."""
