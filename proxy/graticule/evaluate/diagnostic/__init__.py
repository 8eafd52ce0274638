"""Generated tasks whose answers code can check, put to a real model with and without the proxy."""
