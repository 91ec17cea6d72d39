"""Operator fusion and quantization. The only package that uses private torch operators."""
