"""The HTML page, its blocks and the chart style."""
