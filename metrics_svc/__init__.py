"""The public door: plans evaluations, runs them on Celery, scores them, reports, and hosts studies."""
