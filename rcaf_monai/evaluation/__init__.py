"""All statistics: arrays or tables in, frozen dataclasses out. No torch."""
