"""Read-only pages for a browser, made from the same reads as the API and under the same policy."""
