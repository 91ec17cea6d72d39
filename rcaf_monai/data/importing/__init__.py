"""From a PACS export and a pathology table to a cohort: the steps of `rcaf import`."""
