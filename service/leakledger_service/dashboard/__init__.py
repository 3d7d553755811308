"""The pages that a browser gets. They read the same stores as the REST API."""
