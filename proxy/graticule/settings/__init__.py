"""The YAML that users write: the configuration and policies, checked and reloaded."""
