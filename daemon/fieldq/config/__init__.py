"""The YAML file, read into the frozen model of `fieldq.plant`."""
