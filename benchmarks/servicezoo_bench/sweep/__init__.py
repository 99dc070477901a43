"""From a spec to stored runs: `spec` -> `plan` -> `runner` (jobs on `engines`) -> `store` -> `results`."""
