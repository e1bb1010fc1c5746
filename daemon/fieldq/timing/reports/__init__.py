"""Analysis of a trace file: what `fieldq report` prints."""
