"""ACR TI-RADS and EU-TIRADS from typed descriptors: points, level, management and growth. No torch."""
