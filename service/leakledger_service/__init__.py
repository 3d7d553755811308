"""The central service: ingest, storage, the REST API and the dashboard."""
