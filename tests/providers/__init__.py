"""Strict local stand-ins for the providers, written from their documented rules. They share no code with the proxy."""
