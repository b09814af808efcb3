"""What shows a request to a person: the log, the metrics, records and the inspector."""
