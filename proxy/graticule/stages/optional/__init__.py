"""Stages that do nothing until a policy or a request asks for them."""
