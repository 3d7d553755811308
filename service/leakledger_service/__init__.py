"""The central service: ingest, storage and the REST API."""
