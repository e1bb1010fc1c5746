"""HTTP: the dashboard, Prometheus metrics and the health check."""
