"""One module per job: the story of that job, top to bottom."""
